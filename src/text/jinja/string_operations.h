#pragma once

#include "text/jinja/value.h"

// Python's string operations. Every byte stays trusted or literal as it was, and Markup stays Markup.
namespace tandem::jinja {

enum class Side { Left, Right, Both };

/// The byte offset of the first or last occurrence, or kNowhere.
size_t find(std::string_view text, std::string_view wanted, size_t from = 0);
size_t find_last(std::string_view text, std::string_view wanted);

/// Removes white space, or the characters of `characters` if that is given.
Text strip(const Text& text, const Value& characters, Side side);
/// Splits at runs of white space unless `separator` is given. A negative `most` sets no limit.
Vector<Value> split(const Text& text, const Value& separator, int64_t most, Side from);
Vector<Value> split_lines(const Text& text, bool keep_ends);
Text replace(const Text& text, const Text& old, const Text& replacement, int64_t most);
/// Adds `fill` on the given side, up to `width` characters in all.
Text pad(const Text& text, int64_t width, const Text& fill, Side side);
/// `width` itself if it is a string, and otherwise that many spaces.
Text indentation(const Value& width);

enum class Casing { Lower, Upper, Folded, Swapped, Capitalized, Title };

Text recase(const Text& text, Casing casing);
/// Whether there are cased characters, and all are upper (or lower) case.
bool is_all_upper(const Text& text);
bool is_all_lower(const Text& text);
size_t count_characters(const Text& text, bool (*test)(char32_t));

}  // namespace tandem::jinja
