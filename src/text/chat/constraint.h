#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "text/chat/reply/reasoning_tracker.h"
#include "text/grammar/matcher.h"
#include "text/sampling/constraint.h"
#include "text/tokenizer/tokenizer.h"

namespace tandem::chat {

/// The tags that the parser must see, where the vocabulary has them as control tokens.
std::vector<Token> control_tags(const ReplyFormat& format, const tokenizer::Tokenizer& tokenizer);

/// A vocabulary in which the only control tokens with text are the `control_tags`.
grammar::Vocabulary make_vocabulary(const ReplyFormat& format, const tokenizer::Tokenizer& tokenizer);

struct ReplyRules {
  ReplyStart start = ReplyStart::MidAnswer;
  ReasoningTracker::Calls calls = ReasoningTracker::Calls::AreText;
  std::optional<size_t> thinking_budget = {};
  std::optional<grammar::Grammar> answer = {};
  std::string answer_prefill = {};  ///< If `answer` does not allow it, that is an Error.
  CodeTracker code = {};            ///< Has read the part of the reply that the client wrote.
};

/// Leaves reasoning free within their budget, and holds the answer to its grammar. `vocabulary` is needed only with a
/// grammar. It and `tokenizer` must outlive the result.
std::unique_ptr<sampling::Constraint> make_constraint(const ReplyFormat& format, ReplyRules rules,
                                                      const tokenizer::Tokenizer& tokenizer,
                                                      const grammar::Vocabulary* vocabulary);

}  // namespace tandem::chat
