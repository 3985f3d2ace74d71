// The controller, on a machine whose times are simulated.

#include <random>

#include <gtest/gtest.h>

#include "engine/speculation/speculator.h"

namespace tandem::speculation {
namespace {

ops::Program program_with(size_t experts) {
  return {.matrices = {{.tensor = {.type = quant::Type::F32}, .rows = 64, .columns = 64, .experts = experts}},
          .buffer_widths = {1000, 2},
          .steps = {ops::ExpertsUp{0, 1, 0, 0}}};
}

/// Each token is the one from 100 before, or else is random.
std::vector<Token> text_that_copies(double share) {
  std::mt19937 random(1);
  std::vector<Token> text;
  while (text.size() < 3000) {
    const bool copies = text.size() >= 100 && std::bernoulli_distribution(share)(random);
    text.push_back(copies ? text[text.size() - 100] : static_cast<Token>(random() % 300));
  }
  return text;
}

/// Knows the text, but for a share of its tokens, and advances the clock by what it would cost.
class SimulatedDrafter final : public Drafter {
 public:
  SimulatedDrafter(const std::vector<Token>& text, double agreement, double cost)
      : text_(text), agreement_(agreement), cost_(cost) {}

  void follow(DraftState& state, size_t /*first*/, std::span<const float* const> /*hidden*/) override {
    known_ = state.tokens.size() - 1;
  }

  size_t backlog(DraftState& state) override { return state.tokens.size() - 1 - known_; }

  void catch_up(DraftState& state, size_t most_tokens) override { read(std::min(backlog(state), most_tokens)); }

  std::span<const float> next(DraftState& state, std::span<const Token> drafted) override {
    read(drafted.empty() ? backlog(state) : 0);
    const bool is_right = std::bernoulli_distribution(agreement_)(random_);
    logits_.assign(1000, 0);
    logits_[is_right ? static_cast<size_t>(text_.at(state.tokens.size() + drafted.size())) : 999] =
        static_cast<float>(std::log(999 * agreement_ / (1 - agreement_)));
    return logits_;
  }

  double seconds() const { return seconds_; }

 private:
  void read(size_t tokens) {
    known_ += tokens;
    seconds_ += cost_ * (1 + 0.15 * static_cast<double>(tokens));
  }

  const std::vector<Token>& text_;
  double agreement_, cost_, seconds_ = 0;
  size_t known_ = 0;
  std::vector<float> logits_;
  std::mt19937 random_{3};
};

struct Outcome {
  double speed;  ///< Against plain decoding.
  double mean_rows;
};

/// Each further row adds `row_cost` to a step, and the clock drifts and jitters. The window never predicts anything.
/// With a drafter, the text is a run of short replies, so that little time is left to learn about each.
Outcome decode(const Settings& settings, const std::vector<Token>& text, double row_cost,
               SimulatedDrafter* drafter = nullptr) {
  const size_t spare_rows = settings.rows(drafter != nullptr);
  const auto drafting_time = [&] { return drafter == nullptr ? 0 : drafter->seconds(); };
  Speculator speculator(settings, drafter, program_with(1), 1 + spare_rows, drafting_time);
  const size_t reply_tokens = drafter == nullptr ? text.size() : 200;
  std::mt19937 random(2);
  double time = 0, steps = 0, rows = 0;
  for (size_t prompt = 100; prompt < text.size(); prompt += reply_tokens) {
    const std::span<const Token> whole = std::span(text).first(std::min(text.size(), prompt + reply_tokens));
    DraftState state{.tokens = {text.begin(), text.begin() + static_cast<ptrdiff_t>(prompt)},
                     .reserve = [](size_t) { return true; },
                     .sample =
                         [](std::span<const float> logits, std::span<const Token>) {
                           return static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
                         }};
    if (drafter != nullptr) drafter->follow(state, 0, {});
    for (; state.tokens.size() < whole.size(); ++steps) {
      const std::span<const Token> rest = whole.subspan(state.tokens.size());
      state.tokens_left = rest.size();
      speculator.draft(std::array{&state}, spare_rows);
      size_t count = 1;
      for (auto node = state.tree.child(0, rest[0]); node && state.tree[*node].is_chosen && count < rest.size();)
        node = state.tree.child(*node, rest[count++]);
      state.tree.score(rest.first(count));
      state.tokens.insert(state.tokens.end(), rest.begin(), rest.begin() + static_cast<ptrdiff_t>(count));
      const auto used = static_cast<double>(state.tree.chosen());
      const double cost = 1 + row_cost * (used - 1);
      speculator.record(count,
                        cost * (1 + 0.3 * std::sin(steps / 50)) * std::uniform_real_distribution(0.9, 1.1)(random));
      time += cost;
      rows += used;
    }
  }
  return {static_cast<double>(text.size() - 100) / (time + drafting_time()), rows / steps};
}

TEST(Controller, IsNearTheBestFixedSizeAndNeverMuchBelowNone) {
  for (const double row_cost : {0.01, 0.2, 0.6, 1.0}) {
    for (const double share : {0.0, 0.6, 0.98}) {
      const std::vector<Token> text = text_that_copies(share);
      double best = 1;
      for (const size_t most : {1, 2, 4, 16})
        best = std::max(best, decode({.is_fixed = true, .most = most}, text, row_cost).speed);
      EXPECT_GT(decode({}, text, row_cost).speed, best == 1 ? 0.98 : 0.9 * best) << row_cost << " " << share;
    }
  }
}

TEST(Controller, UsesADrafterAsFarAsItPays) {
  std::vector<Token> text = text_that_copies(0);
  text.resize(1100);
  for (const auto& costs : {std::pair(0.02, 0.05), std::pair(0.2, 0.3), std::pair(0.4, 0.5)}) {
    for (const double agreement : {0.2, 0.8, 0.99}) {
      const auto speed = [&](const Settings& settings) {
        SimulatedDrafter drafter(text, agreement, costs.second);
        return decode(settings, text, costs.first, &drafter).speed;
      };
      double best = 1;
      for (const size_t most : {2, 8})
        best = std::max(best, speed({.uses_ngrams = false, .is_fixed = true, .most = most, .least_confidence = 0}));
      EXPECT_GT(speed({.uses_ngrams = false}), std::max(0.97, 0.85 * best)) << costs.first << " " << agreement;
    }
  }
}

TEST(Controller, LookaheadsWindowLivesWithinItsAllowance) {
  const Settings settings{.uses_ngrams = false, .uses_lookahead = true};
  const Outcome costly = decode(settings, text_that_copies(0), 0.3);
  EXPECT_GT(costly.speed, 0.97);
  EXPECT_GT(costly.mean_rows, 1.01);
  EXPECT_GT(decode(settings, text_that_copies(0), 0.002).mean_rows, 2);
}

TEST(StepCost, ExpectsEachRowToPullInExperts) {
  EXPECT_LT(StepCost(program_with(1), 4).of(4), 1.5);
  EXPECT_GT(StepCost(program_with(64), 4).of(4), 3.5);
}

}  // namespace
}  // namespace tandem::speculation
