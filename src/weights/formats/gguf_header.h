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

/// Reads and validates one file's header. Gguf checks consistency among shards, and that tensor names are unique.
GgufHeader read_gguf_header(const std::filesystem::path& path);

/// Throws the Error "PATH is damaged: PROBLEM; remedy".
[[noreturn]] void fail_damaged(const InputFile& file, std::string_view problem);

}  // namespace tandem::formats
