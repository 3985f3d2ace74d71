#include "app/server/json.h"

#include <charconv>
#include <cmath>
#include <unordered_map>

#include "app/server/request_limits.h"
#include "base/error.h"
#include "base/text.h"

namespace tandem::server {
namespace {

constexpr size_t kEscapeLength = 6;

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

/// The library's own builder searches an object for each key it adds, and copies the members whenever it grows.
class Builder {
 public:
  Builder(std::string_view source, size_t length) : source_(source), length_(length) {}

  Json take() { return std::move(root_); }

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
    const bool is_logit_bias = open_.size() == 2 && !open_[0].keys.empty() && open_[0].keys.back() == "logit_bias";
    if (open_.back().keys.size() >= kMaxObjectMembers && !is_logit_bias) {
      fail("{} has an object of more than {} members; send fewer", source_, kMaxObjectMembers);
    }
    open_.back().keys.push_back(std::move(name));
    return true;
  }

  bool end_array() { return add(close().values); }

  /// A repeated key keeps its first place and its last value, as in Python and JavaScript.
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
  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& /*error*/) {
    if (position > length_) fail("{} is not valid JSON: it ends too early", source_);
    fail("{} is not valid JSON at byte {}", source_, position);
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool open() {
    if (open_.size() >= kMaxJsonDepth) fail("{} is nested more than {} deep; flatten it", source_, kMaxJsonDepth);
    open_.emplace_back();
    return true;
  }

  Container close() {
    Container container = std::move(open_.back());
    open_.pop_back();
    return container;
  }

  bool add(Json value) {
    if (++values_ > kMaxJsonValues) fail("{} holds more than {} values; send fewer", source_, kMaxJsonValues);
    (open_.empty() ? root_ : open_.back().values.emplace_back()) = std::move(value);
    return true;
  }

  std::string_view source_;
  size_t length_;
  size_t values_ = 0;
  std::vector<Container> open_;
  Json root_;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view source) {
  Builder builder(source, text.size());
  Json::sax_parse(without_lone_surrogates(text), &builder);
  return builder.take();
}

std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

Field Field::operator[](std::string_view key) const {
  static const Json nothing;
  const Json* found = &nothing;
  if (*this) {
    for (const auto& [name, value] : object().get_ref<const Json::object_t&>()) {
      if (name == key) found = &value;
    }
  }
  return Field(*found, place_.empty() ? std::string(key) : fmt::format("{}.{}", place_, key));
}

std::vector<Field> Field::items(size_t most) const {
  std::vector<Field> result;
  if (!*this) return result;
  expect(value_->is_array(), "a list");
  if (value_->size() > most) reject(fmt::format("has {} entries; give at most {}", value_->size(), most));
  result.reserve(value_->size());
  for (const Json& item : *value_) result.emplace_back(item, fmt::format("{}[{}]", place_, result.size()));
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

int64_t Field::integer(int64_t min, int64_t max) const {
  expect(value_->is_number() && real() == std::floor(real()), "a whole number");
  constexpr double kBeyond = 0x1p63;
  const int64_t number = real() >= kBeyond ? INT64_MAX : real() <= -kBeyond ? INT64_MIN : value_->get<int64_t>();
  if (number < min || number > max) reject(fmt::format("is {}, but must be from {} to {}", number, min, max));
  return number;
}

bool Field::boolean_or(bool fallback) const {
  if (!*this) return fallback;
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

size_t Field::limit() const { return integer() < 0 ? SIZE_MAX : static_cast<size_t>(integer()); }

void Field::expect(bool satisfied, std::string_view wanted) const {
  if (!satisfied) reject(fmt::format("{}must be {}", *this ? "" : "is missing; it ", wanted));
}

void Field::reject(std::string_view problem) const {
  fail("{} {}", place_.empty() ? "the request" : quote(place_), problem);
}

}  // namespace tandem::server
