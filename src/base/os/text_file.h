#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace tandem {

/// Reads a file that a person wrote, as UTF-8 with \n for every line end and no byte order mark. It is taken for
/// UTF-16 only if its mark says so. NUL bytes are an Error, as are more than `limit` bytes.
std::string read_text_file(const std::filesystem::path& path, uint64_t limit);

}  // namespace tandem
