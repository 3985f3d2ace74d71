#pragma once

#include "base/file.h"

namespace tandem::formats {

/// Unless `file` starts as a GGUF file does, as far as it goes, throws an Error that says what it is instead.
void require_gguf_magic(const InputFile& file);

}  // namespace tandem::formats
