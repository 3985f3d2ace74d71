#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace tandem {

/// Keys keep their order, since it reaches the prompt. Only declared here: to build or inspect a value other than
/// through a Field, include <nlohmann/json.hpp>, which is slow to compile.
using Json = nlohmann::ordered_json;

/// What parse_json accepts. The defaults suit text from a client.
struct JsonLimits {
  size_t depth = 128;
  size_t values = 2'000'000;
  size_t members = 4096;          ///< Of one object, since looking up a key takes time in proportion to the object.
  std::string_view large_member;  ///< A top-level member that is only iterated over, and so is exempt from `members`.
  /// Reads half a surrogate pair, which JavaScript clients send when they cut a string, as U+FFFD and not as an error.
  bool repairs_surrogates = true;
};

/// Parses in time proportional to `text`. Throws an Error, which begins with `source`, if it is malformed or over a
/// limit. A repeated key keeps its first position and its last value, as in Python and JavaScript.
Json parse_json(std::string_view text, std::string_view source, const JsonLimits& limits = {});

/// Serialises compactly. Invalid UTF-8 becomes U+FFFD.
std::string to_text(const Json& value);

/// A checked cursor into a JSON document. It is empty if the value is absent or null. A getter that meets the wrong
/// type or range, or an empty field where it has no fallback, throws an Error that names the field's path.
class Field {
 public:
  Field();
  /// Borrows a request, or the part of one at `path`. `value` must outlive the cursor.
  explicit Field(const Json& value, std::string path = {}) : value_(&value), path_(std::move(path)) {}

  /// Parses a document, such as a model's, whose objects may be of any size. The cursors into it share its ownership,
  /// and their errors read "SOURCE: PATH PROBLEM; REMEDY".
  static Field parse(std::string_view text, std::string source, std::string remedy);
  static Field read(const std::filesystem::path& file);
  /// Returns an empty field if there is no such file.
  static Field read_if_present(const std::filesystem::path& file);

  explicit operator bool() const;
  bool is_array() const;
  bool is_object() const;
  bool is_string() const;
  const Json& json() const { return *value_; }
  const std::string& path() const { return path_; }

  /// Searches the object from its start, so go through a large one with members().
  Field operator[](std::string_view key) const;
  /// Unlike operator[], this tells a null member from an absent one.
  bool has(std::string_view key) const;
  /// This field, unless it is empty and `other` is not.
  Field or_else(const Field& other) const { return *this || !other ? *this : other; }

  /// The number of items or members. An empty field has none.
  size_t size() const;
  std::vector<Field> items(size_t most = SIZE_MAX) const;
  /// The keys, like all strings, live as long as the document.
  std::vector<std::pair<std::string_view, Field>> members() const;

  const Json& object() const;
  const std::string& string() const;
  double real() const;
  double real(double min, double max) const;
  /// In a request, 3.0 counts as whole, and a number beyond 64 bits saturates.
  int64_t integer(int64_t min = INT64_MIN, int64_t max = INT64_MAX) const;
  /// A count, where a negative one means no limit and gives SIZE_MAX.
  size_t limit() const { return integer() < 0 ? SIZE_MAX : static_cast<size_t>(integer()); }

  std::string string_or(std::string_view fallback) const { return *this ? string() : std::string(fallback); }
  double real_or(double fallback, double min, double max) const { return *this ? real(min, max) : fallback; }
  int64_t integer_or(int64_t fallback, int64_t min, int64_t max) const { return *this ? integer(min, max) : fallback; }
  bool boolean_or(bool fallback) const;

  /// Throws an Error that says `problem` of this field. `remedy` replaces that of a parsed document.
  [[noreturn]] void reject(std::string_view problem, std::string_view remedy = {}) const;

 private:
  struct Document;

  Field child(const Json& value, std::string path) const;
  Field member(std::string_view key, const Json& value) const;
  void expect(bool satisfied, std::string_view wanted) const;

  const Json* value_;
  std::string path_;
  std::shared_ptr<const Document> document_;  ///< Null if the value is borrowed.
};

}  // namespace tandem
