#pragma once

#include <filesystem>
#include <vector>

#include "weights/formats/metadata.h"
#include "weights/formats/tensor.h"

namespace tandem::formats {

/// What one file declares, whether it is a whole model or a shard.
struct GgufHeader {
  Metadata metadata;
  std::vector<Tensor> tensors;
  std::shared_ptr<const InputFile> file;
};

/// Checks all that can be checked without the other shards, except that tensors' names differ.
GgufHeader read_gguf_header(const std::filesystem::path& path);

}  // namespace tandem::formats
