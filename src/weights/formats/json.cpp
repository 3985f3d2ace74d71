#include "weights/formats/json.h"

#include <limits>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/os/file.h"
#include "base/sizes.h"
#include "base/text.h"

namespace tandem::formats {
namespace {

constexpr int kMaxDepth = 64;
constexpr uint64_t kMaxFileBytes = 128 * kMiB;
constexpr size_t kMaxKeyInPlace = 100;

const nlohmann::json& unwrap(const void* value) {
  static const nlohmann::json nothing;
  return value == nullptr ? nothing : *static_cast<const nlohmann::json*>(value);
}

bool is_too_deep(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth >= 0; ++i) {
    const char letter = text[i];
    if (letter == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (letter == '\\') ++i;
    } else if (letter == '[' || letter == '{') {
      if (++depth > kMaxDepth) return true;
    } else if (letter == ']' || letter == '}') {
      --depth;
    }
  }
  return false;
}

}  // namespace

struct Json::Document {
  nlohmann::json root;
  std::string source;
  std::string remedy;
};

Json::Json(std::shared_ptr<const Document> document, const void* value, std::string place)
    : document_(std::move(document)), value_(value), place_(std::move(place)) {}

Json Json::parse(std::string_view text, std::string source, std::string remedy) {
  if (is_too_deep(text)) fail("{} is nested more than {} deep; {}", source, kMaxDepth, remedy);
  auto document = std::make_shared<Document>();
  try {
    document->root = nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    if (error.byte > text.size()) fail("{} is not valid JSON: it ends too early; {}", source, remedy);
    fail("{} is not valid JSON at byte {}; {}", source, error.byte, remedy);
  } catch (const nlohmann::json::out_of_range&) {
    fail("{} holds a number that is too large; {}", source, remedy);
  }
  document->source = std::move(source);
  document->remedy = std::move(remedy);
  const nlohmann::json* root = &document->root;
  return {std::move(document), root, {}};
}

Json Json::read(const std::filesystem::path& path) {
  const InputFile file(path);
  if (file.size() > kMaxFileBytes) {
    fail("{} is larger than the limit of {}; check the file", path.string(), format_bytes(kMaxFileBytes));
  }
  std::string text(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(text)));
  return parse(text, path.string(), "correct the file or download it again");
}

Json Json::read_if_present(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::exists(std::filesystem::symlink_status(path, error)) ? read(path) : Json();
}

Json::operator bool() const { return !unwrap(value_).is_null(); }
bool Json::is_array() const { return unwrap(value_).is_array(); }
bool Json::is_object() const { return unwrap(value_).is_object(); }
bool Json::is_string() const { return unwrap(value_).is_string(); }

bool Json::has(std::string_view key) const { return (*this)[key].value_ != nullptr; }

Json Json::member(std::string_view key, const void* value) const {
  std::string place = place_;
  if (!place.empty()) place += '.';
  place += key.substr(0, kMaxKeyInPlace);
  return {document_, value, std::move(place)};
}

Json Json::operator[](std::string_view key) const {
  if (!*this) return member(key, nullptr);
  expect(is_object(), "an object");
  const nlohmann::json& object = unwrap(value_);
  const auto found = object.find(std::string(key));
  return member(key, found == object.end() ? nullptr : &*found);
}

std::vector<Json> Json::items() const {
  std::vector<Json> result;
  if (!*this) return result;
  expect(is_array(), "a list");
  result.reserve(unwrap(value_).size());
  for (const nlohmann::json& item : unwrap(value_)) {
    result.push_back({document_, &item, fmt::format("{}[{}]", place_, result.size())});
  }
  return result;
}

size_t Json::size() const { return unwrap(value_).size(); }

std::vector<std::pair<std::string_view, Json>> Json::members() const {
  std::vector<std::pair<std::string_view, Json>> result;
  if (!*this) return result;
  expect(is_object(), "an object");
  for (const auto& [key, value] : unwrap(value_).get_ref<const nlohmann::json::object_t&>()) {
    result.emplace_back(key, member(key, &value));
  }
  return result;
}

int64_t Json::integer(int64_t min, int64_t max) const {
  const nlohmann::json& value = unwrap(value_);
  expect(value.is_number_integer(), "a whole number");
  const bool fits = !value.is_number_unsigned() || value.get<uint64_t>() <= std::numeric_limits<int64_t>::max();
  if (!fits) reject(fmt::format("is {}, which is too large", value.get<uint64_t>()));
  const auto number = value.get<int64_t>();
  if (number < min || number > max) reject(fmt::format("is {}, but must be from {} to {}", number, min, max));
  return number;
}

double Json::real(double min, double max) const {
  expect(unwrap(value_).is_number(), "a number");
  const auto number = unwrap(value_).get<double>();
  if (number < min || number > max) reject(fmt::format("is {}, but must be from {} to {}", number, min, max));
  return number;
}

std::string_view Json::string() const {
  expect(is_string(), "a string");
  return unwrap(value_).get_ref<const std::string&>();
}

bool Json::boolean_or(bool fallback) const {
  if (!*this) return fallback;
  expect(unwrap(value_).is_boolean(), "true or false");
  return unwrap(value_).get<bool>();
}

void Json::expect(bool satisfied, std::string_view wanted) const {
  if (!satisfied) reject(*this ? fmt::format("must be {}", wanted) : "is missing");
}

void Json::reject(std::string_view problem, std::string_view remedy) const {
  TANDEM_CHECK(document_ != nullptr);
  fail("{}: {} {}; {}", document_->source, place_.empty() ? "the top level" : quote(place_), problem,
       remedy.empty() ? document_->remedy : remedy);
}

}  // namespace tandem::formats
