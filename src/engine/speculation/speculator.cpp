#include "engine/speculation/speculator.h"

#include <cmath>

#include "base/error.h"
#include "text/sampling/candidates.h"
#include "text/sampling/logprobs.h"

namespace tandem::speculation {
namespace {

/// Of each step's time.
constexpr double kAllowance = 0.015;
constexpr double kMostCredit = 4;

/// The best of several noisy estimates is flattered, so drafting must promise this much more than not drafting.
constexpr double kLeastGain = 1.03;

/// And so much more for each step's time that drafts have lately lost, since that shows how far off the estimates are.
constexpr double kGainPerLoss = 0.02;
constexpr double kMostLosses = 25;
constexpr double kLossFading = 0.998;

constexpr double kLeastOdds = 0.02;

/// A drafter reads so few tokens along with its first guess, and any more in pieces of the second size.
constexpr size_t kSmallBacklog = 4;
constexpr size_t kBacklogPiece = 64;

}  // namespace

Speculator::Speculator(const Settings& settings, Drafter* drafter, const ops::Program& program, size_t most_rows,
                       Clock clock)
    : settings_(settings),
      drafter_(drafter),
      clock_(std::move(clock)),
      vocabulary_(program.vocabulary_size()),
      cost_(program, most_rows + 1) {}

size_t Speculator::longest_chain(const Subject& subject) const {
  return std::min({settings_.longest_chain(), subject.tokens_left - 1, most_rows_ - sequences_});
}

void Speculator::draft(Subjects subjects, size_t spare_rows) {
  rows_ = sequences_ = subjects.size();
  most_rows_ = sequences_ + (cost_.wants_plain_step() && !settings_.is_fixed ? 0 : spare_rows);
  for (Subject* subject : subjects) {
    subject->tree.reset(subject->tokens.back());
    if (settings_.uses_ngrams)
      subject->ngrams.propose(subject->tokens, longest_chain(*subject), settings_.is_fixed ? 0 : kLeastOdds,
                              subject->tree);
    if (!settings_.uses_lookahead) continue;
    if (!subject->lookahead) subject->lookahead.emplace(settings_.lookahead, subject->tokens);
    subject->lookahead->propose(subject->tokens_left - 1, subject->tree);
  }
  for (Subject* subject : subjects) {
    if (drafter_ != nullptr && longest_chain(*subject) > 0) consult_drafter(*subject, weigh(subjects));
  }
  choose(subjects);
  drafts_cost_ = cost_.of(rows_);
  for (Subject* subject : subjects) {
    if (subject->lookahead) add_window(*subject);
  }
}

/// A node is no likelier than its parent, so the likeliest few are always a tree.
Speculator::Choice Speculator::weigh(Subjects subjects) {
  candidates_.clear();
  for (Subject* subject : subjects) {
    for (DraftTree::Node node = 1; node < subject->tree.size(); ++node)
      candidates_.push_back({subject->tree[node].odds, subject, node});
  }
  std::ranges::sort(candidates_, {},
                    [](const Candidate& candidate) { return std::pair(-candidate.odds, candidate.node); });
  Choice choice{0, static_cast<double>(sequences_), cost_.of(sequences_)};
  Choice best = choice;
  double best_rate = (kLeastGain + kGainPerLoss * losses_) * best.tokens / best.cost;
  while (choice.count < std::min(candidates_.size(), most_rows_ - sequences_)) {
    choice.tokens += candidates_[choice.count++].odds;
    choice.cost = cost_.of(sequences_ + choice.count);
    if (!settings_.is_fixed && choice.tokens / choice.cost <= best_rate) continue;
    best = choice;
    best_rate = best.tokens / best.cost;
  }
  return best;
}

/// Whether one more guess from the drafter, with these odds, would raise the step's rate.
bool Speculator::pays(const Choice& choice, double odds) const {
  const size_t rows = sequences_ + choice.count;
  if (rows >= most_rows_) return settings_.is_fixed;
  const double cost = guess_cost_ + cost_.of(rows + 1) - cost_.of(rows);
  return settings_.is_fixed || odds > kLeastGain * cost * choice.tokens / choice.cost;
}

void Speculator::consult_drafter(Subject& subject, Choice choice) {
  const double odds = subject.drafter_odds.value();
  const auto is_as_good = [&](const Candidate& candidate) {
    return candidate.subject == &subject && candidate.odds >= odds;
  };
  if (!settings_.is_fixed && std::ranges::any_of(candidates_, is_as_good)) return;
  const size_t backlog = drafter_->backlog(subject);
  const bool is_paid_for = settings_.is_fixed || (pays(choice, odds) && backlog <= kBacklogPiece);
  if (!is_paid_for && credit_ <= 0) return;
  const double start = clock_();
  if (backlog > kSmallBacklog) drafter_->catch_up(subject, settings_.is_fixed ? 8 * kBacklogPiece : kBacklogPiece);
  if (drafter_->backlog(subject) <= kSmallBacklog) run_drafter(subject, choice);
  if (!is_paid_for) credit_ -= (clock_() - start) / cost_.unit_seconds();
}

void Speculator::run_drafter(Subject& subject, Choice choice) {
  std::vector<Token> guesses;
  DraftTree::Node node = DraftTree::kRoot;
  for (bool goes_on = true; goes_on && guesses.size() < longest_chain(subject);) {
    if (!subject.reserve(subject.tokens.size() + guesses.size() + 1)) break;
    const double start = clock_();
    const std::span<const float> logits = drafter_->next(subject, guesses);
    subject.tokens.insert(subject.tokens.end(), guesses.begin(), guesses.end());
    goes_on = add_guess(subject, logits, node);
    subject.tokens.resize(subject.tokens.size() - guesses.size());
    guesses.push_back(subject.tree[node].token);
    if (cost_.unit_seconds() > 0) {
      const double cost = (clock_() - start) / cost_.unit_seconds();
      guess_cost_ = guess_cost_ == 0 ? cost : std::lerp(guess_cost_, std::min(cost, 2 * guess_cost_), 0.2);
    }
    const size_t rows = std::min(sequences_ + choice.count, most_rows_);
    choice = {choice.count + 1, choice.tokens + subject.tree[node].odds,
              choice.cost + guess_cost_ + cost_.of(rows + 1) - cost_.of(rows)};
    goes_on = goes_on && pays(choice, subject.tree[node].odds * subject.drafter_odds.value());
  }
}

/// The request's own sampler chooses, with the random number that it will use on the model's logits, so the two agree
/// as often as their distributions allow. Returns whether the drafter is confident enough to go on.
bool Speculator::add_guess(Subject& subject, std::span<const float> logits, DraftTree::Node& node) {
  logits_.assign(logits.begin(), logits.end());
  logits_.resize(vocabulary_, sampling::kBanned);
  try {
    const Token token = subject.sample(logits_, subject.tokens);
    const double confidence = std::exp(logits_[static_cast<size_t>(token)] - sampling::log_sum_exp(logits_));
    auto& kinds = subject.odds_by_confidence;
    const auto kind = static_cast<size_t>(confidence * static_cast<double>(kinds.size()));
    node = subject.tree.guess(node, token, kinds[std::min(kind, kinds.size() - 1)]);
    subject.tree.stake(node, subject.drafter_odds);
    return confidence >= settings_.confidence_to_go_on();
  } catch (const Error&) {
    subject.drafter_odds.record(false);  // Its logits are unusable, which is no fault of the request.
    return false;
  }
}

void Speculator::choose(Subjects subjects) {
  const size_t count = weigh(subjects).count;
  for (const auto& [odds, subject, node] : std::span(candidates_).first(count)) {
    if (subject->reserve(subject->tokens.size() + subject->tree.chosen())) subject->tree.choose(node);
  }
  for (Subject* subject : subjects) {
    if (subject->tree.chosen() <= settings_.least) subject->tree.choose_nothing();
    rows_ += subject->tree.chosen() - 1;
  }
}

void Speculator::add_window(Subject& subject) {
  const size_t before = subject.tree.chosen();
  const auto can_have = [&](size_t rows) {
    return rows_ + rows <= most_rows_ && (settings_.is_fixed || cost_.of(rows_ + rows) - cost_.of(rows_) <= credit_) &&
           subject.reserve(subject.tokens.size() + before - 1 + rows);
  };
  size_t columns = settings_.lookahead.window;
  while (columns > 0 && !can_have(Lookahead::window_rows(settings_.lookahead, columns))) --columns;
  subject.lookahead->add_window(columns, subject.tree);
  credit_ += cost_.of(rows_);
  rows_ += subject.tree.chosen() - before;
  credit_ -= cost_.of(rows_);
}

void Speculator::record(size_t tokens, std::optional<double> seconds) {
  if (sequences_ == 0) return cost_.skip();
  const bool is_measured = seconds && cost_.unit_seconds() > 0 && rows_ > sequences_;
  const double surprise = is_measured ? std::clamp(*seconds / cost_.unit_seconds() / cost_.of(rows_), 0.5, 2.0) : 1;
  seconds ? cost_.record(sequences_, rows_, *seconds) : cost_.skip();
  if (cost_.unit_seconds() == 0) return;
  const double plain = cost_.of(sequences_);
  const double saved = plain * static_cast<double>(tokens) / static_cast<double>(sequences_) - drafts_cost_;
  losses_ = std::clamp(losses_ * kLossFading - saved + (surprise - 1) * drafts_cost_, 0.0, kMostLosses);
  credit_ = std::min(kMostCredit, credit_ + kAllowance * plain + (settings_.uses_lookahead ? saved / 2 : 0));
}

}  // namespace tandem::speculation
