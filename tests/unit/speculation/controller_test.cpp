// The controller, on a machine whose times are made up.

#include <random>

#include <gtest/gtest.h>

#include "speculation/speculator.h"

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

struct Outcome {
  double speed;  ///< Against plain decoding.
  double mean_rows;
};

/// Each further row adds `row_cost` to a step, and the clock drifts and jitters. The window never predicts anything.
Outcome decode(const Settings& settings, const std::vector<Token>& text, double row_cost) {
  const size_t spare_rows = settings.rows(false);
  Speculator speculator(settings, nullptr, program_with(1), 1 + spare_rows);
  Subject subject{.tokens = {text.begin(), text.begin() + 100}, .reserve = [](size_t) { return true; }};
  std::mt19937 random(2);
  double time = 0, steps = 0, rows = 0;
  for (; subject.tokens.size() < text.size(); ++steps) {
    const std::span<const Token> rest = std::span(text).subspan(subject.tokens.size());
    subject.tokens_left = rest.size();
    speculator.draft(std::array{&subject}, spare_rows);
    size_t count = 1;
    for (auto node = subject.tree.child(0, rest[0]); node && subject.tree[*node].is_chosen && count < rest.size();)
      node = subject.tree.child(*node, rest[count++]);
    subject.tree.score(rest.first(count));
    subject.tokens.insert(subject.tokens.end(), rest.begin(), rest.begin() + static_cast<ptrdiff_t>(count));
    const auto used = static_cast<double>(subject.tree.chosen());
    const double cost = 1 + row_cost * (used - 1);
    speculator.record(count,
                      cost * (1 + 0.3 * std::sin(steps / 50)) * std::uniform_real_distribution(0.9, 1.1)(random));
    time += cost;
    rows += used;
  }
  return {static_cast<double>(text.size() - 100) / time, rows / steps};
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

TEST(Controller, LookaheadsWindowLivesWithinItsAllowance) {
  const Settings settings{.uses_ngrams = false, .uses_lookahead = true};
  const Outcome dear = decode(settings, text_that_copies(0), 0.3);
  EXPECT_GT(dear.speed, 0.97);
  EXPECT_GT(dear.mean_rows, 1.01);
  EXPECT_GT(decode(settings, text_that_copies(0), 0.002).mean_rows, 2);
}

TEST(StepCost, ExpectsEachRowToPullInExperts) {
  EXPECT_LT(StepCost(program_with(1), 4).of(4), 1.5);
  EXPECT_GT(StepCost(program_with(64), 4).of(4), 3.5);
}

}  // namespace
}  // namespace tandem::speculation
