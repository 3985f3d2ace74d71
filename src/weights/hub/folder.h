#pragma once

#include <filesystem>

namespace tandem::hub {

/// The GGUF for a local folder: the cached conversion of its safetensors, or else the one model that it holds.
std::filesystem::path resolve_folder(const std::filesystem::path& folder);

}  // namespace tandem::hub
