#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

namespace tandem::server {

/// Keys keep their order, since it reaches the prompt.
using Json = nlohmann::ordered_json;

/// Parses within limits on depth and size, in time proportional to the text. Half a surrogate pair, which JavaScript
/// clients send when they cut a string, becomes U+FFFD. `source` names the text in the Error.
Json parse_json(std::string_view text, std::string_view source);

/// Invalid UTF-8 becomes U+FFFD.
std::string to_text(const Json& value);

/// A place in a request, which may hold nothing; null counts as nothing. A getter that meets the wrong type or range
/// throws an Error that names the place. The document must outlive it.
class Field {
 public:
  explicit Field(const Json& value, std::string place = {}) : value_(&value), place_(std::move(place)) {}

  explicit operator bool() const { return !value_->is_null(); }
  const Json& json() const { return *value_; }
  const std::string& place() const { return place_; }

  Field operator[](std::string_view key) const;
  /// This place, unless only `other` holds something.
  Field or_else(const Field& other) const { return *this || !other ? *this : other; }
  /// Empty for nothing.
  std::vector<Field> items(size_t most = SIZE_MAX) const;

  const Json& object() const;
  const std::string& string() const;
  double real() const;
  /// 3.0 counts as whole, and a number beyond 64 bits as the nearest within them.
  int64_t integer(int64_t min = INT64_MIN, int64_t max = INT64_MAX) const;

  std::string string_or(std::string_view fallback) const { return *this ? string() : std::string(fallback); }
  bool boolean_or(bool fallback) const;
  /// A number of tokens, where a negative one means no limit.
  size_t limit() const;

  [[noreturn]] void reject(std::string_view problem) const;

 private:
  void expect(bool satisfied, std::string_view wanted) const;

  const Json* value_;
  std::string place_;
};

}  // namespace tandem::server
