#include "text/chat/reply/value_writer.h"

#include <cmath>
#include <optional>

#include <fmt/format.h>

#include "base/text.h"

namespace tandem::chat {
namespace {

/// A value longer than this is no number, boolean or null.
constexpr size_t kMaxScalar = 64;
/// An object or list that is sound for this many bytes is streamed, and can no longer fall back to a string.
constexpr size_t kSoundContainer = 1024;

std::optional<std::string> as_scalar(std::string_view text, Types types) {
  // Where a string would do, only the exact spellings that templates write are taken for anything else.
  const bool strict = types.has(Types::String);
  if (!strict && text.size() >= 2 && (text.front() == '"' || text.front() == '\'') && text.back() == text.front()) {
    text = text.substr(1, text.size() - 2);
  }
  const std::string lower = to_lower(text);
  const auto spells = [&](std::string_view json, std::string_view python) {
    return text == json || text == python || (!strict && (lower == json || lower == to_lower(python)));
  };
  if ((types.has(Types::Null) || !strict) && spells("null", "None")) return "null";
  if (types.has(Types::Boolean) && spells("true", "True")) return "true";
  if (types.has(Types::Boolean) && spells("false", "False")) return "false";
  if (types.has(Types::Number) && is_json_number(text)) return std::string(text);
  if (strict) return std::nullopt;
  if (types.has(Types::Null) && text.empty()) return "null";
  if (!types.has(Types::Number)) return std::nullopt;
  if (const auto integer = parse_integer(text)) return std::to_string(*integer);
  if (const auto real = parse_real(text); real && std::isfinite(*real)) return fmt::format("{}", *real);
  return std::nullopt;
}

}  // namespace

ValueWriter::ValueWriter(Types types)
    : types_(types), mode_(types.bits == Types::String ? Mode::String : Mode::Undecided) {}

void ValueWriter::add(std::string_view text, std::string& out) {
  // Each decision is taken at a fixed length, so that it cannot depend on how the text is cut up.
  for (const size_t length : {kMaxScalar + 1, kSoundContainer}) {
    if (mode_ != Mode::Undecided || text_.text.size() >= length) continue;
    const std::string_view part = text.substr(0, length - text_.text.size());
    text_.text += part;
    text.remove_prefix(part.size());
    if (text_.text.size() == length) decide(out);
  }
  text_.text += text;
  if (mode_ == Mode::Container) scan(out);
  if (mode_ != Mode::String) return;
  if (!quote_written_) out += '"';
  quote_written_ = true;
  escape_json(text_.text, out);
  text_.text.clear();
}

bool ValueWriter::may_be_container() const {
  const std::string_view text = trim(text_.text);
  return (text.starts_with('{') && types_.has(Types::Object)) || (text.starts_with('[') && types_.has(Types::Array));
}

void ValueWriter::decide(std::string& out) {
  if (!may_be_container()) {
    mode_ = types_.has(Types::String) ? Mode::String : Mode::Held;
  } else if (text_.text.size() == kSoundContainer) {
    std::string json;
    scan(json);
    mode_ = status_ == Status::More && !types_.has(Types::String) ? Mode::Container : Mode::Held;
    if (mode_ == Mode::Container) out += json;
  }
}

void ValueWriter::scan(std::string& out) {
  if (status_ == Status::More) status_ = scanner_.scan(text_, out);
}

bool ValueWriter::finish(std::string& out) {
  text_.ended = true;
  const auto scan_whole = [&](std::string& json) {
    scan(json);
    return status_ == Status::Done && trim(text_.rest()).empty();
  };
  if (mode_ == Mode::Container) return scan_whole(out);
  if (mode_ != Mode::String) {
    std::optional<std::string> json;
    if (may_be_container()) {
      text_.position = 0;
      scanner_ = JsonScanner();
      status_ = Status::More;
      if (!scan_whole(json.emplace())) json.reset();
    } else {
      json = as_scalar(trim(text_.text), types_);
    }
    if (json) {
      out += *json;
      return true;
    }
  }
  mode_ = Mode::String;
  add({}, out);
  out += '"';
  return true;
}

}  // namespace tandem::chat
