#pragma once

#include "base/stopwatch.h"
#include "engine/speculation/drafter.h"
#include "engine/speculation/step_cost.h"

namespace tandem::speculation {

/// Gathers guesses, and chooses those that give the most tokens for the step's time, which may be none.
///
/// Two things cost time before they can be judged: lookahead's window, and trying a drafter that has not been paying.
/// They live on a small allowance, to which lookahead adds half of the time that guesses have saved.
class Speculator {
 public:
  using DraftStates = std::span<DraftState* const>;
  using Clock = std::function<double()>;  ///< In seconds.

  /// `drafter` may be null. No step has more than `most_rows` for decoding.
  Speculator(const Settings& settings, Drafter* drafter, const ops::Program& program, size_t most_rows,
             Clock clock = std::bind_front(&Stopwatch::seconds, Stopwatch()));

  Drafter* drafter() const { return drafter_; }

  /// Fills the trees of the sequences that decode in a step, with up to `spare_rows` guesses chosen between them.
  void draft(DraftStates states, size_t spare_rows);

  /// After that step, which gave so many tokens. `seconds` is empty if it also read prompts.
  void record(size_t tokens, std::optional<double> seconds);

 private:
  struct Candidate {
    double probability;
    DraftState* state;
    DraftTree::Node node;
  };

  /// The first so many candidates, with the tokens that the step should then give, and its cost.
  struct Choice {
    size_t count;
    double tokens, cost;
  };

  size_t longest_chain(const DraftState& state) const;
  Choice weigh(DraftStates states);
  bool pays(const Choice& choice, double probability) const;
  void consult_drafter(DraftState& state, Choice choice);
  void run_drafter(DraftState& state, Choice choice);
  bool add_draft_token(DraftState& state, std::span<const float> logits, DraftTree::Node& node);
  void choose(DraftStates states);
  void add_window(DraftState& state);

  Settings settings_;
  Drafter* drafter_;
  Clock clock_;
  size_t vocabulary_;
  StepCost cost_;
  double drafter_cost_ = 0;  ///< Of one call to the drafter, in steps of one row, as are the next two.
  double credit_ = 0;
  double losses_ = 0;
  std::vector<Candidate> candidates_;
  std::vector<float> logits_;

  // For the step in hand.
  size_t sequences_ = 0, most_rows_ = 0, rows_ = 0;
  double drafts_cost_ = 0;  ///< What it would cost without windows.
};

}  // namespace tandem::speculation
