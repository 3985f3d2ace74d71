#pragma once

#include <span>

#include "runtime/placement/options.h"

namespace tandem::placement {

/// The device of each layer, except for tensors that rules place. The output counts as a last layer.
struct Layers {
  std::vector<size_t> devices;
  std::vector<bool> has_experts;  ///< For each layer, whether its routed experts are on its device, or on the host.

  /// Gives the last `count` layers to `gpus` in proportion to `shares`, as llama.cpp does for -ngl and -ts.
  static Layers shared(size_t layers, size_t count, std::span<const size_t> gpus, std::span<const double> shares,
                       bool with_experts);

  /// Gives device `to` one layer more and `from` one fewer. The host and then `gpus` keep their order, so the
  /// boundaries between the two devices shift.
  Layers with_one_moved(size_t from, size_t to, std::span<const size_t> gpus) const;

  size_t count_on(size_t device) const;
  size_t device_of(std::string_view tensor, const Pins& pins) const;
};

/// The GPUs that may take layers, among `devices` in all. A flag or rule that names another is a UsageError.
std::vector<size_t> gpus_for_layers(const Options& options, size_t devices);

}  // namespace tandem::placement
