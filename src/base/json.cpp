#include "base/json.h"

#include <charconv>
#include <cmath>
#include <unordered_map>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/os/file.h"
#include "base/sizes.h"
#include "base/text.h"

namespace tandem {
namespace {

constexpr size_t kEscapeLength = 6;

/// What a Field points to when its value is absent.
const Json& absent() {
  static const Json value;
  return value;
}

/// The code unit of the \uXXXX escape at `position`, or 0.
unsigned escaped_unit(std::string_view text, size_t position) {
  if (text.size() < position + kEscapeLength || text.substr(position, 2) != "\\u") return 0;
  const char* end = text.data() + position + kEscapeLength;
  unsigned unit = 0;
  return std::from_chars(end - 4, end, unit, 16).ptr == end ? unit : 0;
}

std::string without_lone_surrogates(std::string_view original) {
  const auto is_high = [](unsigned unit) { return (unit & 0xFC00) == 0xD800; };
  const auto is_low = [](unsigned unit) { return (unit & 0xFC00) == 0xDC00; };
  std::string text(original);
  for (size_t i = text.find('\\'); i != std::string::npos; i = text.find('\\', i + 2)) {
    const unsigned unit = escaped_unit(text, i);
    if (is_high(unit) && is_low(escaped_unit(text, i + kEscapeLength))) {
      i += kEscapeLength;
    } else if (is_high(unit) || is_low(unit)) {
      text.replace(i, kEscapeLength, "\\ufffd");
    }
  }
  return text;
}

/// Builds a document from SAX events, within limits. `remedy`, if any, ends every message.
/// The library's own builder is quadratic: it searches an object for each key it adds, and copies the members whenever
/// it grows.
class Builder {
 public:
  Builder(std::string_view source, const JsonLimits& limits, std::string_view remedy = {})
      : source_(source), remedy_(remedy), limits_(limits) {}

  Json parse(std::string_view text) {
    length_ = text.size();
    const std::string repaired = limits_.repairs_surrogates ? without_lone_surrogates(text) : "";
    Json::sax_parse(limits_.repairs_surrogates ? std::string_view(repaired) : text, this);
    return std::move(root_);
  }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(Json::binary_t& /*value*/) { return false; }
  bool start_array(size_t /*size*/) { return open(); }
  bool start_object(size_t /*size*/) { return open(); }

  bool key(std::string& name) {
    const bool is_exempt = open_.size() == 2 && !open_[0].keys.empty() && !limits_.large_member.empty() &&
                           open_[0].keys.back() == limits_.large_member;
    if (open_.back().keys.size() >= limits_.members && !is_exempt) {
      refuse(fmt::format("has an object of more than {} members", limits_.members), "send fewer");
    }
    open_.back().keys.push_back(std::move(name));
    return true;
  }

  bool end_array() { return add(close().values); }

  bool end_object() {
    Container container = close();
    Json::object_t members;
    members.reserve(container.keys.size());
    std::unordered_map<std::string_view, Json*> seen;
    for (size_t i = 0; i < container.keys.size(); ++i) {
      Json*& value = seen[container.keys[i]];
      if (value == nullptr) value = &members.emplace_back(container.keys[i], nullptr).second;
      *value = std::move(container.values[i]);
    }
    return add(std::move(members));
  }

  // The library's message is left out, since it quotes the text.
  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& error) {
    constexpr int kNumberOverflow = 406;
    if (error.id == kNumberOverflow) refuse("holds a number that is too large");
    if (position > length_) refuse("is not valid JSON: it ends too early");
    refuse(fmt::format("is not valid JSON at byte {}", position));
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  [[noreturn]] void refuse(std::string_view problem, std::string_view advice = {}) const {
    if (!remedy_.empty()) advice = remedy_;
    fail("{} {}{}{}", source_, problem, advice.empty() ? "" : "; ", advice);
  }

  bool open() {
    if (open_.size() >= limits_.depth) refuse(fmt::format("is nested more than {} deep", limits_.depth), "flatten it");
    open_.emplace_back();
    return true;
  }

  Container close() {
    Container container = std::move(open_.back());
    open_.pop_back();
    return container;
  }

  bool add(Json value) {
    if (++values_ > limits_.values) refuse(fmt::format("holds more than {} values", limits_.values), "send fewer");
    (open_.empty() ? root_ : open_.back().values.emplace_back()) = std::move(value);
    return true;
  }

  std::string_view source_;
  std::string_view remedy_;
  JsonLimits limits_;
  size_t length_ = 0;
  size_t values_ = 0;
  std::vector<Container> open_;
  Json root_;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view source, const JsonLimits& limits) {
  return Builder(source, limits).parse(text);
}

std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

struct Field::Document {
  Json root;
  std::string source;
  std::string remedy;
};

Field::Field() : value_(&absent()) {}

Field Field::parse(std::string_view text, std::string source, std::string remedy) {
  constexpr JsonLimits kLimits{.depth = 64, .values = SIZE_MAX, .members = SIZE_MAX, .repairs_surrogates = false};
  Json root = Builder(source, kLimits, remedy).parse(text);
  Field field;
  field.document_ = std::make_shared<Document>(Document{std::move(root), std::move(source), std::move(remedy)});
  field.value_ = &field.document_->root;
  return field;
}

Field Field::read(const std::filesystem::path& file) {
  constexpr uint64_t kMaxBytes = 128 * kMiB;
  const InputFile input(file);
  if (input.size() > kMaxBytes) {
    fail("{} is larger than the limit of {}; check the file", file.string(), format_bytes(kMaxBytes));
  }
  std::string text(input.size(), '\0');
  input.read(0, std::as_writable_bytes(std::span(text)));
  return parse(text, file.string(), "correct the file or download it again");
}

Field Field::read_if_present(const std::filesystem::path& file) {
  std::error_code error;
  return std::filesystem::exists(std::filesystem::symlink_status(file, error)) ? read(file) : Field();
}

Field::operator bool() const { return !value_->is_null(); }
bool Field::is_array() const { return value_->is_array(); }
bool Field::is_object() const { return value_->is_object(); }
bool Field::is_string() const { return value_->is_string(); }
size_t Field::size() const { return value_->size(); }
bool Field::has(std::string_view key) const { return (*this)[key].value_ != &absent(); }

Field Field::child(const Json& value, std::string path) const {
  Field field(value, std::move(path));
  field.document_ = document_;
  return field;
}

Field Field::member(std::string_view key, const Json& value) const {
  constexpr size_t kLongestShownKey = 100;
  return child(value, fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key.substr(0, kLongestShownKey)));
}

Field Field::operator[](std::string_view key) const {
  if (!*this) return member(key, absent());
  for (const auto& [name, value] : object().get_ref<const Json::object_t&>()) {
    if (name == key) return member(key, value);
  }
  return member(key, absent());
}

std::vector<std::pair<std::string_view, Field>> Field::members() const {
  std::vector<std::pair<std::string_view, Field>> result;
  if (!*this) return result;
  for (const auto& [key, value] : object().get_ref<const Json::object_t&>())
    result.emplace_back(key, member(key, value));
  return result;
}

std::vector<Field> Field::items(size_t most) const {
  std::vector<Field> result;
  if (!*this) return result;
  expect(value_->is_array(), "a list");
  if (value_->size() > most) reject(fmt::format("has {} entries; give at most {}", value_->size(), most));
  result.reserve(value_->size());
  for (const Json& item : *value_) result.push_back(child(item, fmt::format("{}[{}]", path_, result.size())));
  return result;
}

const Json& Field::object() const {
  expect(value_->is_object(), "an object");
  return *value_;
}

const std::string& Field::string() const {
  expect(value_->is_string(), "a string");
  return value_->get_ref<const std::string&>();
}

double Field::real() const {
  expect(value_->is_number(), "a number");
  return value_->get<double>();
}

double Field::real(double min, double max) const {
  if (real() < min || real() > max) reject(fmt::format("is {}, but must be from {} to {}", real(), min, max));
  return real();
}

int64_t Field::integer(int64_t min, int64_t max) const {
  expect(document_ ? value_->is_number_integer() : value_->is_number() && real() == std::floor(real()),
         "a whole number");
  constexpr double kBeyond = 0x1p63;
  if (document_ && real() >= kBeyond) reject(fmt::format("is {}, which is too large", to_text(*value_)));
  const int64_t number = real() >= kBeyond ? INT64_MAX : real() <= -kBeyond ? INT64_MIN : value_->get<int64_t>();
  if (number < min || number > max) reject(fmt::format("is {}, but must be from {} to {}", number, min, max));
  return number;
}

bool Field::boolean_or(bool fallback) const {
  if (!*this) return fallback;
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

void Field::expect(bool satisfied, std::string_view wanted) const {
  if (satisfied) return;
  if (!*this && document_) reject("is missing");
  reject(fmt::format("{}must be {}", *this ? "" : "is missing; it ", wanted));
}

void Field::reject(std::string_view problem, std::string_view remedy) const {
  if (!document_) fail("{} {}", path_.empty() ? "the request" : quote(path_), problem);
  fail("{}: {} {}; {}", document_->source, path_.empty() ? "the top level" : quote(path_), problem,
       remedy.empty() ? document_->remedy : remedy);
}

}  // namespace tandem
