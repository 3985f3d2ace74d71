#include "compute/cpu/panel_walk.h"

#include <algorithm>

#include "compute/cpu/isa.h"

namespace tandem::cpu {
namespace {

constexpr size_t kMostTokens = 4;
static_assert(kMostTokens <= kFewTokens);

/// A thread's last round prefetches what another thread will use, which must stay a small part of its reads.
constexpr size_t kFewestPanels = 8 * kStreams;

}  // namespace

bool PanelWalk::wants_streams(const PackedMatrix& matrix, size_t tokens, size_t panels, const Team& team) {
  return gains_from_streams() && tokens <= kMostTokens && panels >= kFewestPanels * team.threads &&
         matrix.is_resident() && matrix.encoding() != Encoding::Float;
}

PanelWalk::PanelWalk(const PackedMatrix& matrix, size_t team, size_t width, bool in_streams)
    : matrix_(matrix), part_(matrix.part(team)), width_(width), rounds_(in_streams ? part_.count / kStreams : 0) {}

size_t PanelWalk::index(size_t position) const {
  if (position >= rounds_ * kStreams) return part_.first + position * width_;
  return part_.first + position % kStreams * rounds_ + position / kStreams;
}

Panel PanelWalk::at(Visit visit, size_t end, Visit then) const {
  const auto later = [&](size_t steps) {
    const size_t position = visit.position + steps;
    return position < end ? Visit{visit.expert, position} : Visit{then.expert, then.position + position - end};
  };
  Upcoming upcoming{.panel = matrix_.address(later(1).expert, index(later(1).position))};
  if (const Visit next = later(kStreams); next.position < rounds_ * kStreams) {
    const size_t bytes = matrix_.panel_bytes();
    const std::byte* round = matrix_.address(next.expert, part_.first + next.position / kStreams);
    upcoming.streams = round + next.position % kStreams * bytes / kStreams;
    upcoming.stream_gap = rounds_ * bytes;
  }
  const size_t count = std::min(width_, part_.count - visit.position * width_);
  return {&matrix_, visit.expert, index(visit.position), count, upcoming};
}

Panel PanelWalk::at(size_t position, std::span<const float> bias) const {
  Panel panel = at({0, position}, size(), {0, size()});
  panel.bias = bias;
  return panel;
}

}  // namespace tandem::cpu
