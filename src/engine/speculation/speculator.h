#pragma once

#include "base/stopwatch.h"
#include "engine/speculation/drafter.h"
#include "engine/speculation/step_cost.h"

namespace tandem::speculation {

/// Collects draft tokens from all sources, and chooses those that maximise tokens per second, which may be none.
///
/// Two things cost time before they can be judged: lookahead's window, and retrying a drafter that has not been paying
/// off. They spend a credit that grows by a small share of each step, and with lookahead by half of the time saved.
class Speculator {
 public:
  using DraftStates = std::span<DraftState* const>;
  using Clock = std::function<double()>;  ///< In seconds.

  /// `drafter` may be null. No step has more than `most_rows` for decoding.
  Speculator(const Settings& settings, Drafter* drafter, const ops::Program& program, size_t most_rows,
             Clock clock = std::bind_front(&Stopwatch::seconds, Stopwatch()));

  Drafter* drafter() const { return drafter_; }

  /// Fills the draft trees of a step's decoding sequences, and chooses up to `spare_rows` draft tokens among them.
  void draft(DraftStates states, size_t spare_rows);

  /// Learns from the step that followed draft() and generated `tokens`. `seconds` is empty if it included prefill.
  void record(size_t tokens, std::optional<double> seconds);

 private:
  struct Candidate {
    double probability;
    DraftState* state;
    DraftTree::Node node;
  };

  /// The likeliest `count` candidates, with the step's expected tokens and cost if they are verified.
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
  double drafter_cost_ = 0;  ///< Of one call to the drafter. This and the next two are in units of a one-row step.
  double credit_ = 0;        ///< The time that may be spent on what cannot be judged in advance.
  double losses_ = 0;        ///< The time that speculation has lately lost.
  std::vector<Candidate> candidates_;
  std::vector<float> logits_;

  // The step in progress.
  size_t sequences_ = 0, most_rows_ = 0, rows_ = 0;
  double drafts_cost_ = 0;  ///< The step's cost without lookahead windows.
};

}  // namespace tandem::speculation
