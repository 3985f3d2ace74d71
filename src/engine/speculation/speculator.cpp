#include "engine/speculation/speculator.h"

#include <cmath>

#include "base/error.h"
#include "text/sampling/candidates.h"
#include "text/sampling/logprobs.h"

namespace tandem::speculation {
namespace {

/// The share of each step's time that is added to the credit.
constexpr double kAllowance = 0.015;
constexpr double kMostCredit = 4;

/// The best of several noisy estimates is biased upwards, so a draft must promise this speed-up to be verified.
constexpr double kLeastGain = 1.03;

/// The required speed-up rises by this for each step's time that speculation has lately lost.
constexpr double kGainPerLoss = 0.02;
constexpr double kMostLosses = 25;
constexpr double kLossFading = 0.998;

constexpr double kLeastProbability = 0.02;

/// A drafter computes a backlog of up to the first size along with its first draft token, and a longer one in pieces.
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

size_t Speculator::longest_chain(const DraftState& state) const {
  return std::min({settings_.longest_chain(), state.tokens_left - 1, most_rows_ - sequences_});
}

void Speculator::draft(DraftStates states, size_t spare_rows) {
  rows_ = sequences_ = states.size();
  most_rows_ = sequences_ + (cost_.wants_plain_step() && !settings_.is_fixed ? 0 : spare_rows);
  for (DraftState* state : states) {
    state->tree.reset(state->tokens.back());
    if (settings_.uses_ngrams)
      state->ngrams.propose(state->tokens, longest_chain(*state), settings_.is_fixed ? 0 : kLeastProbability,
                            state->tree);
    if (!settings_.uses_lookahead) continue;
    if (!state->lookahead) state->lookahead.emplace(settings_.lookahead, state->tokens);
    state->lookahead->propose(state->tokens_left - 1, state->tree);
  }
  for (DraftState* state : states) {
    if (drafter_ != nullptr && longest_chain(*state) > 0) consult_drafter(*state, weigh(states));
  }
  choose(states);
  drafts_cost_ = cost_.of(rows_);
  for (DraftState* state : states) {
    if (state->lookahead) add_window(*state);
  }
}

/// A node is no likelier than its parent, so the likeliest few are always a tree.
Speculator::Choice Speculator::weigh(DraftStates states) {
  candidates_.clear();
  for (DraftState* state : states) {
    for (DraftTree::Node node = 1; node < state->tree.size(); ++node)
      candidates_.push_back({state->tree[node].probability, state, node});
  }
  std::ranges::sort(candidates_, {},
                    [](const Candidate& candidate) { return std::pair(-candidate.probability, candidate.node); });
  Choice choice{0, static_cast<double>(sequences_), cost_.of(sequences_)};
  Choice best = choice;
  double best_rate = (kLeastGain + kGainPerLoss * losses_) * best.tokens / best.cost;
  while (choice.count < std::min(candidates_.size(), most_rows_ - sequences_)) {
    choice.tokens += candidates_[choice.count++].probability;
    choice.cost = cost_.of(sequences_ + choice.count);
    if (!settings_.is_fixed && choice.tokens / choice.cost <= best_rate) continue;
    best = choice;
    best_rate = best.tokens / best.cost;
  }
  return best;
}

/// Whether one more token from the drafter, with this probability, would raise the step's tokens per second.
bool Speculator::pays(const Choice& choice, double probability) const {
  const size_t rows = sequences_ + choice.count;
  if (rows >= most_rows_) return settings_.is_fixed;
  const double cost = drafter_cost_ + cost_.of(rows + 1) - cost_.of(rows);
  return settings_.is_fixed || probability > kLeastGain * cost * choice.tokens / choice.cost;
}

void Speculator::consult_drafter(DraftState& state, Choice choice) {
  const double probability = state.drafter_rate.value();
  const auto is_as_likely = [&](const Candidate& candidate) {
    return candidate.state == &state && candidate.probability >= probability;
  };
  if (!settings_.is_fixed && std::ranges::any_of(candidates_, is_as_likely)) return;
  const size_t backlog = drafter_->backlog(state);
  const bool is_paid_for = settings_.is_fixed || (pays(choice, probability) && backlog <= kBacklogPiece);
  if (!is_paid_for && credit_ <= 0) return;
  const double start = clock_();
  if (backlog > kSmallBacklog) drafter_->catch_up(state, settings_.is_fixed ? 8 * kBacklogPiece : kBacklogPiece);
  if (drafter_->backlog(state) <= kSmallBacklog) run_drafter(state, choice);
  if (!is_paid_for) credit_ -= (clock_() - start) / cost_.unit_seconds();
}

void Speculator::run_drafter(DraftState& state, Choice choice) {
  std::vector<Token> drafted;
  DraftTree::Node node = DraftTree::kRoot;
  for (bool goes_on = true; goes_on && drafted.size() < longest_chain(state);) {
    if (!state.reserve(state.tokens.size() + drafted.size() + 1)) break;
    const double start = clock_();
    const std::span<const float> logits = drafter_->next(state, drafted);
    state.tokens.insert(state.tokens.end(), drafted.begin(), drafted.end());
    goes_on = add_draft_token(state, logits, node);
    state.tokens.resize(state.tokens.size() - drafted.size());
    drafted.push_back(state.tree[node].token);
    if (cost_.unit_seconds() > 0) {
      const double cost = (clock_() - start) / cost_.unit_seconds();
      drafter_cost_ = drafter_cost_ == 0 ? cost : std::lerp(drafter_cost_, std::min(cost, 2 * drafter_cost_), 0.2);
    }
    const size_t rows = std::min(sequences_ + choice.count, most_rows_);
    choice = {choice.count + 1, choice.tokens + state.tree[node].probability,
              choice.cost + drafter_cost_ + cost_.of(rows + 1) - cost_.of(rows)};
    goes_on = goes_on && pays(choice, state.tree[node].probability * state.drafter_rate.value());
  }
}

/// The request's own sampler chooses, with the random number that it will use on the model's logits, so the two agree
/// as often as their distributions allow. Returns whether the drafter is confident enough to go on.
bool Speculator::add_draft_token(DraftState& state, std::span<const float> logits, DraftTree::Node& node) {
  logits_.assign(logits.begin(), logits.end());
  logits_.resize(vocabulary_, sampling::kBanned);
  try {
    const Token token = state.sample(logits_, state.tokens);
    const double confidence = std::exp(logits_[static_cast<size_t>(token)] - sampling::log_sum_exp(logits_));
    auto& rates = state.rates_by_confidence;
    const auto bucket = static_cast<size_t>(confidence * static_cast<double>(rates.size()));
    node = state.tree.propose(node, token, rates[std::min(bucket, rates.size() - 1)]);
    state.tree.attribute(node, state.drafter_rate);
    return confidence >= settings_.confidence_to_continue();
  } catch (const Error&) {
    state.drafter_rate.record(false);  // Its logits are unusable, which is no fault of the request.
    return false;
  }
}

void Speculator::choose(DraftStates states) {
  const size_t count = weigh(states).count;
  for (const auto& [probability, state, node] : std::span(candidates_).first(count)) {
    if (state->reserve(state->tokens.size() + state->tree.chosen())) state->tree.choose(node);
  }
  for (DraftState* state : states) {
    if (state->tree.chosen() <= settings_.least) state->tree.choose_nothing();
    rows_ += state->tree.chosen() - 1;
  }
}

void Speculator::add_window(DraftState& state) {
  const size_t before = state.tree.chosen();
  const auto can_have = [&](size_t rows) {
    return rows_ + rows <= most_rows_ && (settings_.is_fixed || cost_.of(rows_ + rows) - cost_.of(rows_) <= credit_) &&
           state.reserve(state.tokens.size() + before - 1 + rows);
  };
  size_t columns = settings_.lookahead.window;
  while (columns > 0 && !can_have(Lookahead::window_rows(settings_.lookahead, columns))) --columns;
  state.lookahead->add_window(columns, state.tree);
  credit_ += cost_.of(rows_);
  rows_ += state.tree.chosen() - before;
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
