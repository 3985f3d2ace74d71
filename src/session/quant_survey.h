#pragma once

#include "session/plan_summary.h"

/// What `plan` says of each quantisation in a repository.
namespace tandem::session {

/// One of a repository's models, on this machine or the assumed one.
struct QuantRow {
  std::string quant;  ///< Or else the file's path. No two rows have the same.
  std::string flags;  ///< Those that download it.
  uint64_t bytes = 0;
  double bits_per_weight = 0;
  size_t longest_context = 0;  ///< With all weights in memory.
  bool has_usual_context = false;
  std::string fault;  ///< Why it does not run.
  PlanSummary summary;
};

struct QuantSurvey {
  std::vector<QuantRow> rows;  ///< By size.
  size_t shown = 0;  ///< The one that `serve` would download, or the pick if that cannot run and was not named.
  std::optional<size_t> pick;  ///< The recommended one. Empty if none fits in memory.
};

/// Plans every model of the options' repository from its headers alone. Returns nothing if the hub is not to be asked,
/// or if it fails and the model is cached. Once `is_cancelled` is true, its next fetch throws hub::Cancelled.
std::optional<QuantSurvey> survey_quants(const Options& options, const AssumedSpeeds& assumed,
                                         const std::function<bool()>& is_cancelled);

}  // namespace tandem::session
