#pragma once

#include <span>

#include "compute/cpu/weights.h"

namespace tandem::cpu {

/// One panel of one expert's matrix, to be multiplied.
struct Panel {
  const PackedMatrix* matrix;
  size_t expert;
  size_t index;
  Upcoming upcoming;
  std::span<const float> bias = {};  ///< The bias of the whole matrix. May be empty.
};

/// The order in which a team (the threads of one NUMA node) visits its panels of a matrix, and what each visit
/// prefetches.
///
/// Some cores read several long streams faster than one, since the hardware fetches ahead in each. So when a few tokens
/// leave memory as the limit, the panels are cut into kStreams runs, and visited in rounds that take one from each.
class PanelWalk {
 public:
  struct Visit {
    size_t expert;
    size_t position;
  };

  /// Whether to read in several streams. Each panel is multiplied with `tokens` tokens, and the team has `panels` in
  /// the whole parallel loop.
  static bool wants_streams(const PackedMatrix& matrix, size_t tokens, size_t panels, const Team& team);

  PanelWalk(const PackedMatrix& matrix, size_t team, bool in_streams);

  size_t size() const { return part_.count; }

  /// The panel for a visit. When the thread reaches position `end`, it will probably go on to `then`.
  Panel at(Visit visit, size_t end, Visit then) const;
  Panel at(size_t position, std::span<const float> bias) const;

 private:
  size_t index(size_t position) const;

  const PackedMatrix& matrix_;
  const PackedMatrix::Part& part_;
  size_t rounds_;  ///< 0 for a single stream.
};

}  // namespace tandem::cpu
