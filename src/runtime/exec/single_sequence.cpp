#include "runtime/exec/single_sequence.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace tandem::exec {

SingleSequence::SingleSequence(Runner& runner) : runner_(runner), pages_(runner.plan().allocation.pages) {
  std::iota(pages_.begin(), pages_.end(), 0);
}

void SingleSequence::append(std::span<const Token> tokens, ops::Logits logits) {
  TANDEM_CHECK(logits != ops::Logits::All || tokens.size() <= runner_.capacity().logit_rows);
  while (!tokens.empty()) {
    const size_t count = std::min(tokens.size(), runner_.capacity().rows);
    batch_.clear();
    batch_.add_chain(tokens.first(count), length_, pages_, count == tokens.size() ? logits : ops::Logits::None);
    runner_.executor().run(batch_);
    length_ += count;
    tokens = tokens.subspan(count);
  }
}

void SingleSequence::truncate(size_t length) { length_ = std::min(length_, length); }

}  // namespace tandem::exec
