#pragma once

#include <span>
#include <vector>

#include "model/lower.h"
#include "weights/formats/gguf.h"

namespace tandem::cluster {

/// What is left of each rank's free bytes once the first has the embeddings and the last the output matrix.
std::vector<double> room_for_layers(const model::ModelSpec& spec, std::span<const uint64_t> free_bytes);

/// Neighbouring layers for each rank, at least one, with their bytes in proportion to `shares`.
std::vector<model::LayerRange> divide_layers(const model::ModelSpec& spec, std::span<const double> shares);

/// Equal for equal models: it covers the metadata, and each tensor's shape and first bytes.
uint64_t fingerprint(const formats::Gguf& gguf, const model::ModelSpec& spec);

}  // namespace tandem::cluster
