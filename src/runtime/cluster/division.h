#pragma once

#include <span>
#include <vector>

#include "model/lower.h"
#include "weights/formats/gguf.h"

namespace tandem::cluster {

/// Each rank's free bytes, less the embeddings on the first rank and the output matrix on the last.
std::vector<double> room_for_layers(const model::ModelSpec& spec, std::span<const uint64_t> free_bytes);

/// Gives each rank a range of at least one layer, with bytes in proportion to `shares`.
std::vector<model::LayerRange> divide_layers(const model::ModelSpec& spec, std::span<const double> shares);

/// A hash by which ranks check that they have the same model: of the metadata, RoPE, and each tensor's shape and first
/// bytes.
uint64_t fingerprint(const formats::Gguf& gguf, const model::ModelSpec& spec);

}  // namespace tandem::cluster
