#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "weights/formats/tensor.h"

namespace tandem::formats {

inline constexpr std::string_view kSafetensorsFile = "model.safetensors";
inline constexpr std::string_view kSafetensorsIndex = "model.safetensors.index.json";

/// The tensors of one file, in the order of their data, none of which is read. Their dimensions are reversed into
/// GGUF's order. Types other than F32, F16 and BF16 are an Error.
std::vector<Tensor> read_safetensors(const std::filesystem::path& path);

/// The tensors of a checkpoint: those of model.safetensors, or else of the shards that the index names.
std::vector<Tensor> read_safetensors_folder(const std::filesystem::path& folder);

/// The shards that an index names, sorted. Each is a plain file name.
std::vector<std::string> read_shard_names(const std::filesystem::path& index);

}  // namespace tandem::formats
