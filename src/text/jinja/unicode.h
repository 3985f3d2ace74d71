#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Characters as Python classifies them. In malformed UTF-8, stray continuation bytes belong to the character before.
#include "base/utf8.h"

namespace tandem::jinja {

inline bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }
inline bool is_ascii_digit(char byte) { return byte >= '0' && byte <= '9'; }
inline bool is_ascii_letter(char byte) { return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z'); }

/// The value of a digit in a base up to 36, or 36 if `byte` is not one.
int digit_value(char byte);

/// The character that starts at `offset`, or that ends there. There must be one; if malformed, it is U+FFFD.
Utf8Char character_at(std::string_view text, size_t offset);
Utf8Char character_before(std::string_view text, size_t offset);

/// The UTF-8 of `code`. A surrogate or a number beyond Unicode is an Error.
std::string encode(char32_t code);
/// Python's escape for `code`: \xNN, \uNNNN or \UNNNNNNNN.
std::string hex_escape(char32_t code);

/// The bytes of white space at each end.
size_t leading_space(std::string_view text);
size_t trailing_space(std::string_view text);

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_printable(char32_t code);
bool is_letter(char32_t code);
bool is_decimal(char32_t code);
bool is_digit(char32_t code);
bool is_numeric(char32_t code);
bool is_alphanumeric(char32_t code);
bool is_upper(char32_t code);
bool is_lower(char32_t code);
bool is_cased(char32_t code);
/// Marks and the like, which do not end a word for the choice of Greek's final sigma.
bool is_case_ignorable(char32_t code);

enum class Case { Lower, Upper, Title, Folded };

/// Converts a character's case. The result may be several characters, as "SS" is for U+00DF.
std::string with_case(char32_t code, Case wanted);

}  // namespace tandem::jinja
