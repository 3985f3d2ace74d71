#pragma once

#include <string>

#include "base/os/file.h"

namespace tandem::formats {

/// Identifies a file that is not of the expected format, and gives a remedy: "it is an HTML page; ...".
std::string diagnose(const InputFile& file);

/// Throws an Error that says what `file` is, unless it starts with the GGUF magic or is cut short within it.
void require_gguf_magic(const InputFile& file);

}  // namespace tandem::formats
