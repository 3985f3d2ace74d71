#include "text/grammar/place_table.h"

#include <cstring>

#include "base/text.h"

namespace tandem::grammar {
namespace {

/// A place is stored as this, then its two strings.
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

PlaceId PlaceTable::intern(const Place& place) {
  const Header header{place.rule, place.step, place.index, place.count, place.text.size()};
  packed_.assign(reinterpret_cast<const char*>(&header), sizeof header).append(place.text).append(place.used);
  budget_->spend(packed_.size() / 16);
  return places_.intern(packed_);
}

Place PlaceTable::operator[](PlaceId id) const {
  const std::span<const char> packed = places_[id];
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

std::span<const Move> PlaceTable::moves(PlaceId id) {
  if (id >= extents_.size()) extents_.resize(places_.size());
  if (extents_[id].count == 0) {
    const size_t first = moves_.size();
    const Place place = (*this)[id];
    place.rule->expand(place, *this);
    extents_[id] = {first, moves_.size() - first};
  }
  return std::span(moves_).subspan(extents_[id].first, extents_[id].count);
}

void PlaceTable::read(CharRange range, const Place& next) {
  if (!range.empty()) moves_.push_back({Move::Read, range, intern(next)});
}

void PlaceTable::read_token(const TokenName& name, const Place& next) {
  const Move::Kind kind = name.negated ? Move::ReadOtherToken : Move::ReadToken;
  moves_.push_back({kind, only(resolve_token(name, *vocabulary_)), intern(next)});
}

void PlaceTable::read_and_recall(char c, const Place& next) {
  moves_.push_back({Move::ReadAndRecall, only(static_cast<uint8_t>(c)), intern(next)});
}

void PlaceTable::call(const Place& callee, const Place& next) {
  moves_.push_back({Move::Call, {}, intern(next), intern(callee)});
}

void PlaceTable::call_nonempty(const Place& callee, const Place& next) {
  moves_.push_back({Move::CallNonempty, {}, intern(next), intern(callee)});
}

void PlaceTable::jump(const Place& next) { moves_.push_back({Move::Jump, {}, intern(next)}); }

void PlaceTable::finish() { moves_.push_back({Move::Finish}); }

}  // namespace tandem::grammar
