#pragma once

#include <memory>

#include "text/chat/lazy/trigger.h"
#include "text/grammar/matcher.h"
#include "text/sampling/constraint.h"
#include "text/tokenizer/tokenizer.h"

namespace tandem::chat {

/// Applies `bound` from where `trigger` goes off. Elsewhere `otherwise` decides, unless it is null. `tokenizer` and
/// `vocabulary` must outlive the result.
std::unique_ptr<sampling::Constraint> make_lazy_constraint(grammar::Grammar bound, std::unique_ptr<Trigger> trigger,
                                                           std::unique_ptr<sampling::Constraint> otherwise,
                                                           const tokenizer::Tokenizer& tokenizer,
                                                           const grammar::Vocabulary& vocabulary);

}  // namespace tandem::chat
