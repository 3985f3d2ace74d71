#pragma once

#include <span>

#include "base/sizes.h"
#include "compute/cpu/weights.h"

namespace tandem::cpu {

/// A panel of one expert's matrix, or neighbouring ones, to be multiplied at once.
struct Panel {
  const PackedMatrix* matrix;
  size_t expert;
  size_t index;
  size_t count;
  Upcoming upcoming;
  std::span<const float> bias = {};  ///< The bias of the whole matrix. May be empty.

  /// Fetches its cache lines of a token's output, which another core or a distant cache often holds. Stores complete in
  /// order, so a late one would hold up the next panel's.
  void prefetch_output(const float* row) const {
    for (size_t p = index; p < index + count; ++p) {
#if defined(__x86_64__)
      // For the baseline processor, the builtin only fetches for reading.
      asm volatile("prefetchw %0" : : "m"(row[p * kPanelRows]));
#else
      __builtin_prefetch(row + p * kPanelRows, 1);
#endif
    }
  }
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

  /// Each visit takes `width` panels, which must be 1 in streams.
  PanelWalk(const PackedMatrix& matrix, size_t team, size_t width, bool in_streams = false);

  /// The number of visits.
  size_t size() const { return width_ == 1 ? part_.count : ceil_div(part_.count, width_); }

  /// The panel for a visit. When the thread reaches position `end`, it will probably go on to `then`.
  Panel at(Visit visit, size_t end, Visit then) const;
  Panel at(size_t position, std::span<const float> bias) const;

 private:
  size_t index(size_t position) const;

  const PackedMatrix& matrix_;
  const PackedMatrix::Part& part_;
  size_t width_;
  size_t rounds_;  ///< 0 for a single stream.
};

}  // namespace tandem::cpu
