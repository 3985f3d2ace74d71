#pragma once

#include <cstdint>
#include <optional>

#include "text/tokenizer/unicode.h"

namespace tandem::tokenizer {

/// Hugging Face's tokenizers classify by Unicode 16 but normalise by Unicode 9. This knows the characters on which that
/// departs from Unicode 15, as utf8proc 2.8 has it: the letters, marks and numbers added since, and the earlier marks
/// that NFC in Unicode 9 leaves alone. It gives their class, and nothing for other characters.
std::optional<CharClass> recent_character_class(int32_t code);

}  // namespace tandem::tokenizer
