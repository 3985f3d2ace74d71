#include "text/chat/lazy/lazy_constraint.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "base/error.h"
#include "text/sampling/candidates.h"

namespace tandem::chat {
namespace {

/// When a token is refused before the grammar applies, this many of the likeliest are tried in its place.
constexpr size_t kAlternativesTried = 128;

class LazyConstraint : public sampling::Constraint {
 public:
  LazyConstraint(grammar::Grammar bound, std::unique_ptr<Trigger> trigger,
                 std::unique_ptr<sampling::Constraint> otherwise, const tokenizer::Tokenizer& tokenizer,
                 const grammar::Vocabulary& vocabulary)
      : grammar_(std::move(bound)),
        trigger_(std::move(trigger)),
        otherwise_(std::move(otherwise)),
        tokenizer_(tokenizer),
        vocabulary_(vocabulary) {
    started_with({});  // A grammar that names an unknown token fails now, not in the middle of the reply.
  }

  bool allows(Token token) override {
    if (matcher_) return matcher_->allows(token);
    otherwise_refused_ = otherwise_ && !otherwise_->allows(token);
    return !otherwise_refused_ && fits(token);
  }

  void mask(std::span<float> logits) override {
    if (!matcher_ && otherwise_refused_) {
      otherwise_->mask(logits);
    } else if (!matcher_) {
      // The refused token would have set the trigger off, so the model means to go on within the grammar.
      if (const auto text = trigger_->start_early()) matcher_ = started_with(*text);
    }
    matcher_ ? matcher_->mask(logits) : keep_likeliest_that_fit(logits);
  }

  void accept(Token token) override {
    if (otherwise_) otherwise_->accept(token);
    if (matcher_) {
      matcher_->accept(token);
    } else {
      if (const auto text = trigger_->try_piece(text_of(token))) matcher_ = started_by(token, *text);
      trigger_->feed(text_of(token));
    }
    if (matcher_ && matcher_->is_complete() && trigger_->rearm()) matcher_.reset();
  }

 private:
  /// A control token can be a trigger too.
  std::string_view text_of(Token token) const { return tokenizer_.piece(token, true); }

  std::optional<grammar::Matcher> started_with(std::string_view text) const {
    grammar::Matcher matcher(grammar_, vocabulary_);
    if (!matcher.accept_text(text)) return std::nullopt;
    return matcher;
  }

  /// A token that is the whole of `text` may also match a token terminal.
  std::optional<grammar::Matcher> started_by(Token token, std::string_view text) const {
    grammar::Matcher matcher(grammar_, vocabulary_);
    if (text != text_of(token) || !matcher.allows(token)) return started_with(text);
    matcher.accept(token);
    return matcher;
  }

  bool fits(Token token) const {
    if (vocabulary_.is_end(token)) return true;
    const auto text = trigger_->try_piece(text_of(token));
    return !text || started_by(token, *text).has_value();
  }

  void keep_likeliest_that_fit(std::span<float> logits) const {
    std::vector<size_t> order(std::min(logits.size(), tokenizer_.size()));
    std::iota(order.begin(), order.end(), size_t{0});
    const size_t tried = std::min(order.size(), kAlternativesTried);
    std::ranges::partial_sort(order, order.begin() + static_cast<ptrdiff_t>(tried), [&](size_t a, size_t b) {
      return logits[a] > logits[b] || (logits[a] == logits[b] && a < b);
    });
    std::vector<std::pair<size_t, float>> kept;
    for (const size_t id : std::span(order).first(tried)) {
      if (logits[id] > sampling::kBanned && fits(static_cast<Token>(id))) kept.emplace_back(id, logits[id]);
    }
    if (kept.empty()) fail("the grammar does not allow the text of its trigger; make the two agree");
    std::ranges::fill(logits, sampling::kBanned);
    for (const auto& [id, logit] : kept) logits[id] = logit;
  }

  grammar::Grammar grammar_;
  std::unique_ptr<Trigger> trigger_;
  std::unique_ptr<sampling::Constraint> otherwise_;
  const tokenizer::Tokenizer& tokenizer_;
  const grammar::Vocabulary& vocabulary_;
  std::optional<grammar::Matcher> matcher_;  ///< Set while the grammar applies.
  bool otherwise_refused_ = false;
};

}  // namespace

std::unique_ptr<sampling::Constraint> make_lazy_constraint(grammar::Grammar bound, std::unique_ptr<Trigger> trigger,
                                                           std::unique_ptr<sampling::Constraint> otherwise,
                                                           const tokenizer::Tokenizer& tokenizer,
                                                           const grammar::Vocabulary& vocabulary) {
  return std::make_unique<LazyConstraint>(std::move(bound), std::move(trigger), std::move(otherwise), tokenizer,
                                          vocabulary);
}

}  // namespace tandem::chat
