#include "weights/formats/metadata.h"

#include <array>
#include <utility>

#include "base/error.h"
#include "base/overloaded.h"
#include "base/text.h"
#include "weights/formats/gguf_layout.h"

namespace tandem::formats {

std::string type_name(const Value& value) {
  constexpr std::array<std::string_view, kScalarTypes> kNames = {
      "uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "bool", "string", "uint64", "int64", "float64"};
  return fmt::format("{}{}", is_array(value) ? "array of " : "", kNames[value.index() % kScalarTypes]);
}

Metadata::Metadata(std::string source) : source_(std::move(source)) {}

void Metadata::set(std::string key, Value value) {
  overridden_.erase(key);
  const auto [position, is_new] = positions_.try_emplace(key, entries_.size());
  if (is_new) {
    entries_.push_back({std::move(key), std::move(value)});
  } else {
    entries_[position->second].value = std::move(value);
  }
}

const Value* Metadata::find(std::string_view key) const {
  const auto position = positions_.find(key);
  if (position == positions_.end()) return nullptr;
  if (const auto change = overridden_.find(key); change != overridden_.end()) *change->second.asked_for = true;
  return &entries_[position->second].value;
}

template <class Wanted>
const Wanted* Metadata::find_as(std::string_view key, std::string_view wanted) const {
  const Value* value = find(key);
  if (value != nullptr && !std::holds_alternative<Wanted>(*value)) reject_type(key, *value, wanted);
  return std::get_if<Wanted>(value);
}

std::optional<int64_t> Metadata::integer(std::string_view key, int64_t min, int64_t max) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  return std::visit(
      [&]<class Held>(const Held& held) -> int64_t {
        if constexpr (Integer<Held>) {
          if (std::cmp_greater_equal(held, min) && std::cmp_less_equal(held, max)) return static_cast<int64_t>(held);
          reject(key, min == max ? fmt::format("is {}, but must be {}", held, min)
                                 : fmt::format("is {}, but must be from {} to {}", held, min, max));
        } else {
          reject_type(key, *value, "an integer");
        }
      },
      *value);
}

std::optional<double> Metadata::real(std::string_view key, double min, double max) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  return std::visit(
      [&]<class Held>(const Held& held) -> double {
        if constexpr (Integer<Held> || std::is_floating_point_v<Held>) {
          const auto number = static_cast<double>(held);
          if (number >= min && number <= max) return number;
          reject(key, fmt::format("is {}, but must be from {} to {}", held, min, max));
        } else {
          reject_type(key, *value, "a number");
        }
      },
      *value);
}

std::optional<bool> Metadata::boolean(std::string_view key) const {
  const auto* value = find_as<bool>(key, "a bool");
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

std::optional<std::string_view> Metadata::string(std::string_view key) const {
  const auto* value = find_as<std::string>(key, "a string");
  return value != nullptr ? std::optional<std::string_view>(*value) : std::nullopt;
}

std::optional<std::vector<int64_t>> Metadata::integers(std::string_view key) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  std::vector<int64_t> widened;
  std::visit(Overloaded{[&]<Integer Held>(const std::vector<Held>& numbers) {
                          widened.reserve(numbers.size());
                          for (const Held number : numbers) {
                            if (!std::in_range<int64_t>(number))
                              reject(key, fmt::format("holds {}, which is too large", number));
                            widened.push_back(static_cast<int64_t>(number));
                          }
                        },
                        [&](const auto&) { reject_type(key, *value, "an array of integers"); }},
             *value);
  return widened;
}

const std::vector<float>* Metadata::reals(std::string_view key) const {
  return find_as<std::vector<float>>(key, "an array of float32");
}

const std::vector<std::string>* Metadata::strings(std::string_view key) const {
  return find_as<std::vector<std::string>>(key, "an array of strings");
}

void Metadata::reject(std::string_view key, std::string_view problem) const {
  if (overridden_.contains(key)) fail("--override-kv: {} {}; correct or remove the override", printable(key), problem);
  const Value* value = find(key);
  const bool can_override = value != nullptr && !is_array(*value) && !is_layout_key(key);
  fail("{}{}{} {}; download or convert the model again{}", source_, source_.empty() ? "" : ": ", printable(key),
       problem, can_override ? ", or set the key with --override-kv" : "");
}

void Metadata::reject_type(std::string_view key, const Value& value, std::string_view wanted) const {
  const std::string problem = fmt::format("has the type {}, but must be {}", type_name(value), wanted);
  if (overridden_.contains(key)) reject(key, problem);
  // An override must keep the file's type, so it is no remedy here.
  fail("{}{}{} {}; download or convert the model again", source_, source_.empty() ? "" : ": ", printable(key), problem);
}

}  // namespace tandem::formats
