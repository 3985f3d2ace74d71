#include "text/grammar/position_table.h"

#include <cstring>

#include "base/text.h"

namespace tandem::grammar {
namespace {

/// A position is stored as this, then its two strings.
struct Header {
  const Rule* rule;
  uint32_t step;
  uint32_t index;
  uint64_t count;
  uint64_t text_size;
};
static_assert(std::has_unique_object_representations_v<Header>);

}  // namespace

Token resolve_token(const TokenName& name, const Vocabulary& vocabulary) {
  const std::optional<Token> token = name.id ? name.id : vocabulary.find(name.piece);
  const bool known = token && static_cast<size_t>(*token) < vocabulary.size();
  if (known && (name.negated || vocabulary.is_whole_text(*token))) return *token;
  fail("grammar, line {}: {} is not a token of this model that stands for text; write it as a quoted string", name.line,
       name.id ? fmt::format("<[{}]>", *name.id) : quote(name.piece));
}

PositionId PositionTable::intern(const Position& position) {
  const Header header{position.rule, position.step, position.index, position.count, position.text.size()};
  packed_.assign(reinterpret_cast<const char*>(&header), sizeof header).append(position.text).append(position.used);
  budget_->spend(packed_.size() / 16);
  return positions_.intern(packed_);
}

Position PositionTable::operator[](PositionId id) const {
  const std::span<const char> packed = positions_[id];
  Header header{};
  std::memcpy(&header, packed.data(), sizeof header);
  const std::string_view strings = std::string_view(packed.data(), packed.size()).substr(sizeof header);
  return {header.rule,
          header.step,
          header.index,
          header.count,
          std::string(strings.substr(0, header.text_size)),
          std::string(strings.substr(header.text_size))};
}

std::span<const Move> PositionTable::moves(PositionId id) {
  if (id >= extents_.size()) extents_.resize(positions_.size());
  if (extents_[id].count == 0) {
    const size_t first = moves_.size();
    const Position position = (*this)[id];
    position.rule->expand(position, *this);
    extents_[id] = {first, moves_.size() - first};
  }
  return std::span(moves_).subspan(extents_[id].first, extents_[id].count);
}

void PositionTable::read(CharRange range, const Position& next) {
  if (!range.empty()) moves_.push_back({Move::Read, range, intern(next)});
}

void PositionTable::read_token(const TokenName& name, const Position& next) {
  const Move::Kind kind = name.negated ? Move::ReadOtherToken : Move::ReadToken;
  moves_.push_back({kind, only(resolve_token(name, *vocabulary_)), intern(next)});
}

void PositionTable::read_and_capture(char c, const Position& next) {
  moves_.push_back({Move::ReadAndCapture, only(static_cast<uint8_t>(c)), intern(next)});
}

void PositionTable::call(const Position& callee, const Position& next) {
  moves_.push_back({Move::Call, {}, intern(next), intern(callee)});
}

void PositionTable::call_nonempty(const Position& callee, const Position& next) {
  moves_.push_back({Move::CallNonempty, {}, intern(next), intern(callee)});
}

void PositionTable::jump(const Position& next) { moves_.push_back({Move::Jump, {}, intern(next)}); }

void PositionTable::finish() { moves_.push_back({Move::Finish}); }

}  // namespace tandem::grammar
