#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "weights/formats/tensor.h"

namespace tandem::ops {

/// A weight matrix, or a stack of them with one for each expert or head. It may be a part of its tensor.
struct Matrix {
  formats::Tensor tensor;
  size_t rows = 0;
  size_t columns = 0;
  size_t experts = 1;
  size_t first_row = 0;  ///< Within each expert's rows of the tensor.

  bool is_per_head = false;   ///< `experts` counts the heads of an ops::HeadLinear.
  bool is_offloaded = false;  ///< The host holds the experts, and uploads them to this GPU's slots on demand.
  /// What each expert adds to its product: [expert][row]. Usually null. It is shared, since plans copy matrices often.
  std::shared_ptr<const std::vector<float>> expert_biases;
  /// Set for a factor of a LoRA adapter, whose tensor has the name of the matrix that it adapts, and is placed with it.
  /// A device may skip the factor's steps in a batch that does not use the adapter.
  std::optional<size_t> adapter;

  /// Whether a token reads only those parts that a router chooses.
  bool is_routed() const { return experts > 1 && !is_per_head; }
  std::span<const float> bias_of(size_t expert) const {
    return expert_biases ? std::span(*expert_biases).subspan(expert * rows, rows) : std::span<const float>();
  }
  uint64_t row_bytes() const;
  /// The size of one expert's matrix, padded to whole panels (see quant/panel.h).
  uint64_t packed_bytes() const;
  uint64_t bytes() const { return row_bytes() * rows * experts; }
  uint64_t file_offset(size_t expert, size_t row) const;
  /// Reads `count` of an expert's panels and packs them into `out`. The file is not mapped, so that weights are never
  /// in memory twice. Call it within the file's check_after().
  void read_panels(size_t expert, size_t first, size_t count, std::vector<std::byte>& scratch, std::byte* out) const;
  /// How many panels stay in the L2 cache between being read and being packed.
  size_t panels_to_read_at_once() const;
};

}  // namespace tandem::ops
