#pragma once

#include <filesystem>
#include <string>

namespace tandem::hub {

/// Where a model is to come from. One of `path` and `repository` is set.
struct ModelSource {
  std::string path;        ///< -m: a GGUF file, or a folder with safetensors or with one GGUF model.
  std::string repository;  ///< -hf: user/repo[:quant].
  std::string file;        ///< -hff: a file of the repository, in place of a quant.
  std::string token;       ///< If empty, HF_TOKEN.
  bool offline = false;    ///< Use only the cache. HF_HUB_OFFLINE does the same.
};

/// The path of the model's GGUF file (the first shard of a split set), downloaded and converted as needed.
std::filesystem::path resolve_model(const ModelSource& source);

}  // namespace tandem::hub
