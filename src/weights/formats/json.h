#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tandem::formats {

/// A place in a JSON document, which may hold nothing; null counts as nothing. A getter that meets the wrong type or
/// range, or nothing where it has no fallback, throws an Error that names the document and the place.
class Json {
 public:
  /// Holds nothing.
  Json() = default;

  /// `source` names the document in messages, and `remedy` ends those about its being malformed.
  static Json parse(std::string_view text, std::string source, std::string remedy);
  static Json read(const std::filesystem::path& path);

  /// Holds nothing if there is no such file.
  static Json read_if_present(const std::filesystem::path& path);

  explicit operator bool() const;
  bool is_array() const;
  bool is_object() const;
  bool is_string() const;

  /// Unlike operator[], this tells a null member from an absent one.
  bool has(std::string_view key) const;
  Json operator[](std::string_view key) const;

  /// This place, unless only `other` holds something.
  Json or_else(const Json& other) const { return *this || !other ? *this : other; }

  /// The number of items or members.
  size_t size() const;

  /// Empty for nothing. The keys, like all strings, live as long as any Json of the document.
  std::vector<Json> items() const;
  std::vector<std::pair<std::string_view, Json>> members() const;

  int64_t integer(int64_t min, int64_t max) const;
  double real(double min, double max) const;
  std::string_view string() const;

  int64_t integer_or(int64_t fallback, int64_t min, int64_t max) const { return *this ? integer(min, max) : fallback; }
  double real_or(double fallback, double min, double max) const { return *this ? real(min, max) : fallback; }
  std::string_view string_or(std::string_view fallback) const { return *this ? string() : fallback; }
  bool boolean_or(bool fallback) const;

  /// Throws "SOURCE: PLACE PROBLEM; REMEDY", by default with the document's remedy.
  [[noreturn]] void reject(std::string_view problem, std::string_view remedy = {}) const;

 private:
  struct Document;

  Json(std::shared_ptr<const Document> document, const void* value, std::string place);
  Json member(std::string_view key, const void* value) const;
  void expect(bool satisfied, std::string_view wanted) const;

  std::shared_ptr<const Document> document_;
  const void* value_ = nullptr;  ///< Opaque, so that the JSON library is compiled in one file only.
  std::string place_;
};

}  // namespace tandem::formats
