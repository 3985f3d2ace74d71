#pragma once

#include <memory>
#include <string>
#include <vector>

#include "text/grammar/rule.h"
#include "text/grammar/text_set.h"

namespace tandem::grammar {

/// How characters are written: as they are, or with JSON's escapes.
enum class Spelling {
  Raw,
  Json,  ///< As between the quotes of a JSON string.
};

/// Adds the moves that read one character of `range`, however it may be spelled.
void read_spelled(Moves& moves, Spelling spelling, CharRange range, const Position& next);

/// The white space between two JSON tokens: none, a space, or a line break or two and a bounded indent.
const Rule* json_gap();

/// The white space around an answer or a call: a few characters of any kind.
const Rule* outer_space();

/// Matches any member of a TextSet, which must have at least one.
class TextRule final : public Rule {
 public:
  TextRule(std::shared_ptr<const TextSet> texts, Spelling spelling) : texts_(std::move(texts)), spelling_(spelling) {}
  void expand(const Position& position, Moves& moves) const override;

 private:
  std::shared_ptr<const TextSet> texts_;
  Spelling spelling_;
};

/// Matches one of a list of UTF-8 texts, which must have at least one.
class WordsRule final : public Rule {
 public:
  WordsRule(std::vector<std::string> words, Spelling spelling);
  void expand(const Position& position, Moves& moves) const override;

 private:
  std::vector<std::string> words_;
  Spelling spelling_;
};

}  // namespace tandem::grammar
