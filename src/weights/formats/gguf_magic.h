#pragma once

#include <string>

#include "base/os/file.h"

namespace tandem::formats {

/// What `file` is and what to do about it, for a reader that expected something else: "it is an HTML page; ...".
std::string diagnose(const InputFile& file);

/// Unless `file` starts as a GGUF file does, as far as it goes, throws an Error that says what it is instead.
void require_gguf_magic(const InputFile& file);

}  // namespace tandem::formats
