#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tandem::formats {

template <class... Scalars>
using ScalarOrArray = std::variant<Scalars..., std::vector<Scalars>...>;

/// A GGUF metadata value, in the type that the file gave it.
using Value = ScalarOrArray<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, float, bool, std::string, uint64_t,
                            int64_t, double>;

/// Names a value's type: "uint32", "string", "array of float32".
std::string type_name(const Value& value);

/// One `--override-kv KEY=TYPE:VALUE`.
struct Override {
  std::string key;
  std::variant<int64_t, double, bool, std::string> value;
};

/// Parses the argument of --override-kv: a comma-separated list, with CSV quoting. Throws UsageError.
std::vector<Override> parse_overrides(std::string_view text);

/// A file's keys and values. Getters return nothing for an absent key. For a value of the wrong type or outside the
/// range they throw an Error that names the key and its source: the file, or --override-kv. Const members may be called
/// from any thread. Returned pointers and views last until the next change.
class Metadata {
 public:
  struct Entry {
    std::string key;
    Value value;
  };

  /// `source` names the file in messages.
  explicit Metadata(std::string source = {});

  /// Replaces or adds a key.
  void set(std::string key, Value value);

  /// Applies an --override-kv. A type or size that does not suit the file's own value is an Error.
  void apply(const Override& change);

  std::vector<std::string> overridden_keys() const;

  /// Overridden keys that no getter has asked for, which are probably misspelt.
  std::vector<std::string> unused_overrides() const;

  /// All entries in the file's order, with added keys last.
  const std::vector<Entry>& entries() const { return entries_; }

  const Value* find(std::string_view key) const;

  /// Integers may have any width, and real() takes them too. NaN is outside every range.
  std::optional<int64_t> integer(std::string_view key, int64_t min, int64_t max) const;
  std::optional<double> real(std::string_view key, double min, double max) const;
  std::optional<bool> boolean(std::string_view key) const;
  std::optional<std::string_view> string(std::string_view key) const;
  std::optional<std::vector<int64_t>> integers(std::string_view key) const;
  const std::vector<float>* reals(std::string_view key) const;
  const std::vector<std::string>* strings(std::string_view key) const;

  /// Throws an Error of the form "SOURCE: KEY PROBLEM; remedy", such as reject(key, "is missing").
  [[noreturn]] void reject(std::string_view key, std::string_view problem) const;

  const std::string& source() const { return source_; }

 private:
  struct Overridden {
    bool in_file = false;
    std::shared_ptr<std::atomic<bool>> asked_for;  ///< Shared, so that a getter of a copy sets it too.
  };

  template <class Wanted>
  const Wanted* find_as(std::string_view key, std::string_view wanted) const;
  [[noreturn]] void reject_type(std::string_view key, const Value& value, std::string_view wanted) const;

  std::string source_;
  std::vector<Entry> entries_;
  std::map<std::string, size_t, std::less<>> positions_;
  std::map<std::string, Overridden, std::less<>> overridden_;
};

}  // namespace tandem::formats
