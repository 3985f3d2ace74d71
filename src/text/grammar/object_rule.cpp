#include "text/grammar/object_rule.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "text/grammar/combinators.h"
#include "text/grammar/interner.h"
#include "text/grammar/text_rules.h"

namespace tandem::grammar {
namespace {

// A position's `count` is the number of members so far. Its `used` holds a bit for each listed member, and then the
// other names seen, each after kNameMark. In step Name, `text` is the name so far, which is the start of a known one.
// After that, in OtherName, the text is dropped, or each token of the vocabulary would lead to a position of its own.
enum ObjectStep : uint32_t {
  ObjectStart,
  AfterOpening,
  First,
  MemberSeparator,
  AfterComma,
  NameStart,
  Name,
  OtherName,
  AfterOtherName,
  Colon,
  OtherValue,
  Value,  ///< Of member number `index`.
};

constexpr char kNameMark = '\xFF';  // UTF-8 never uses it.

/// Every position carries the unlisted names, so only this many are kept from recurring, or as many as must be present.
constexpr uint64_t kRememberedNames = 64;

Position with_step(const Position& position, ObjectStep step) {
  return {position.rule, step, 0, position.count, {}, position.used};
}

/// From the quote that closes a listed name to the colon.
Position name_ending() {
  static const Literal quote_mark("\"");
  static const Literal colon(":");
  static const Sequence ending({&quote_mark, json_gap(), &colon});
  return ending.start();
}

/// The last JSON string of `output`, decoded.
std::string last_json_string(std::string_view output) {
  const size_t closing = output.rfind('"');
  size_t opening = output.rfind('"', closing - 1);
  while (output[opening - 1] == '\\') opening = output.rfind('"', opening - 1);
  return Json::parse(output.substr(opening, closing + 1 - opening)).get<std::string>();
}

std::string last_parameter_name(std::string_view output, std::string_view opening) {
  output.remove_suffix(1);
  return std::string(output.substr(output.rfind(opening) + opening.size()));
}

}  // namespace

/// What a position says about the members that may follow.
class ObjectRule::Progress {
 public:
  Progress(const ObjectRule& rule, const Position& position) : rule_(rule), position_(position) {
    for (size_t i = 0; i < rule.members_.size(); ++i) missing_ += rule.members_[i].required && !has(i) ? 1 : 0;
  }

  static size_t flag_bytes(const ObjectRule& rule) { return (rule.members_.size() + 7) / 8; }

  bool may_close() const { return missing_ == 0 && position_.count >= rule_.count_.min; }
  bool may_add_other() const { return rule_.other_ != nullptr && has_room(); }

  bool may_add(size_t i) const {
    return rule_.members_[i].value != nullptr && !has(i) && (rule_.members_[i].required || has_room());
  }

  bool may_add_any() const {
    for (size_t i = 0; i < rule_.members_.size(); ++i) {
      if (may_add(i)) return true;
    }
    return may_add_other();
  }

  std::vector<std::string_view> other_names() const {
    const std::string_view names = std::string_view(position_.used).substr(flag_bytes(rule_));
    return names.empty() ? std::vector<std::string_view>() : split(names.substr(1), kNameMark);
  }

 private:
  bool has(size_t i) const { return (position_.used[i / 8] >> (i % 8) & 1) != 0; }
  bool has_room() const { return position_.count + missing_ < rule_.count_.max; }

  const ObjectRule& rule_;
  const Position& position_;
  size_t missing_ = 0;
};

ObjectRule::ObjectRule(const std::optional<ParameterFraming>& framing, std::vector<Member> members, const Rule* other,
                       Count count)
    : framing_(framing),
      before_name_(framing ? framing->before_name : ""),
      members_(std::move(members)),
      other_(other),
      count_(count) {}

void ObjectRule::expand(const Position& position, Moves& moves) const {
  const bool json = !framing_;
  const auto at = [&](ObjectStep step) { return with_step(position, step); };
  switch (position.step) {
    case ObjectStart: {
      const Position empty{.rule = this, .used = std::string(Progress::flag_bytes(*this), '\0')};
      return json ? moves.read(only('{'), with_step(empty, AfterOpening)) : moves.jump(with_step(empty, First));
    }
    case AfterOpening: return moves.call(json_gap()->start(), at(First));
    case First:
    case MemberSeparator: return between_members(position, moves);
    case AfterComma: return moves.call(json_gap()->start(), at(NameStart));
    case NameStart: return json ? moves.read(only('"'), at(Name)) : moves.call(before_name_.start(), at(Name));
    case Name:
    case OtherName: return within_name(position, moves);
    case AfterOtherName: return moves.call(json_gap()->start(), at(Colon));
    case Colon: return moves.read_and_capture(':', at(OtherValue));
    default: {
      Position next = at(MemberSeparator);
      ++next.count;
      if (position.step == OtherValue) return moves.call(other_->start(), next);
      next.used[position.index / 8] = static_cast<char>(next.used[position.index / 8] | 1 << (position.index % 8));
      return moves.call(members_[position.index].value->start(), next);
    }
  }
}

void ObjectRule::between_members(const Position& position, Moves& moves) const {
  const bool json = !framing_;
  const Progress progress(*this, position);
  if (progress.may_close()) json ? moves.read(only('}'), finished()) : moves.finish();
  if (!progress.may_add_any()) return;
  if (json && position.step == MemberSeparator) return moves.read(only(','), with_step(position, AfterComma));
  moves.jump(with_step(position, NameStart));
}

void ObjectRule::within_name(const Position& position, Moves& moves) const {
  const bool json = !framing_;
  const Spelling spelling = json ? Spelling::Json : Spelling::Raw;
  const Progress progress(*this, position);

  std::vector<CharRange> known;  // the characters that continue a known name
  bool is_known = false;
  const auto note = [&](std::string_view name) {
    name.remove_prefix(position.text.size());
    name.empty() ? void(is_known = true) : known.push_back(only(take_char(name)));
  };
  if (position.step == Name) {
    const auto before = [&](const Member& member) { return member.name < position.text; };
    size_t i = std::partition_point(members_.begin(), members_.end(), before) - members_.begin();
    for (; i < members_.size() && members_[i].name.starts_with(position.text); ++i) {
      if (progress.may_add(i) || progress.may_add_other()) note(members_[i].name);
      if (!progress.may_add(i) || members_[i].name != position.text) continue;
      Position value = with_step(position, Value);
      value.index = static_cast<uint32_t>(i);
      json ? moves.call(name_ending(), value) : moves.read(only(framing_->after_name.front()), value);
    }
    for (const std::string_view name : progress.other_names()) {
      if (progress.may_add_other() && name.starts_with(position.text)) note(name);
    }
  }
  sort_unique(known);
  for (const CharRange c : known) {
    Position next = position;
    append_utf8(next.text, c.first);
    read_spelled(moves, spelling, c, next);
  }

  if (!progress.may_add_other()) return;
  const bool is_blank_parameter = !json && position.step == Name && position.text.empty();
  if (!is_known && !is_blank_parameter) close_other_name(position, moves);
  if (!json)
    known.insert(known.end(), {{0, ' ' - 1}, only(framing_->before_name.front()), only(framing_->after_name.front())});
  const CharSet unknown = CharSet(std::move(known)).complement();
  for (const CharRange range : unknown.ranges()) read_spelled(moves, spelling, range, with_step(position, OtherName));
}

void ObjectRule::close_other_name(const Position& position, Moves& moves) const {
  if (!framing_) return moves.read(only('"'), with_step(position, AfterOtherName));
  moves.read_and_capture(framing_->after_name.front(), with_step(position, OtherValue));
}

void ObjectRule::capture(Position& position, std::string_view output) const {
  if (position.count >= count_.min && Progress(*this, position).other_names().size() >= kRememberedNames) return;
  position.used += kNameMark;
  position.used += framing_ ? last_parameter_name(output, framing_->before_name) : last_json_string(output);
}

}  // namespace tandem::grammar
