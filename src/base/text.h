#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tandem {

/// "17 bytes", "1.5 MiB", "4.68 GiB".
std::string format_bytes(uint64_t bytes);

/// `text` with control characters and invalid UTF-8 written as escapes, so that it cannot forge a log line or drive
/// a terminal.
std::string printable(std::string_view text);

/// The same, but line breaks and tabs stay.
std::string printable_lines(std::string_view text);

/// For messages: `text` made printable, shortened if it is long, and put in single quotes.
std::string quote(std::string_view text);

/// The length of the well-formed UTF-8 character that starts `text`, or 0 if none does.
size_t utf8_length(std::string_view text);

/// The length of `text` without a last character whose remaining bytes have yet to arrive.
size_t utf8_complete_prefix(std::string_view text);

/// `text` with each byte that is not part of a well-formed character replaced by U+FFFD.
std::string valid_utf8(std::string_view text);

/// Reads \n, \r, \t, \', \", \\ and \xNN. Any other backslash stays.
std::string unescape(std::string_view text);

std::string to_lower(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

/// Empty unless the whole of `text` is one number. A leading plus sign is allowed.
std::optional<int64_t> parse_integer(std::string_view text);
std::optional<double> parse_real(std::string_view text);

/// The candidate that `word` most likely misspells, if any is close.
std::optional<std::string_view> nearest_word(std::string_view word, std::span<const std::string_view> candidates);

}  // namespace tandem
