#include "app/cli/commands.h"
#include "app/cli/membership.h"
#include "app/cli/plan_json.h"
#include "app/cli/ranks.h"
#include "base/os/process.h"
#include "model/architectures.h"

namespace tandem::cli {

void plan(const config::Config& config) {
  const formats::Gguf gguf = open_model(config);
  const PlannedModel model = plan_model(config, gguf, model::read_model(gguf, config.rope), serving_workload(config));
  if (cluster_link() != nullptr) release_ranks(*cluster_link());
  if (config.plans_in_json) return write_stdout(plan_as_json(model, gguf));
  for (const std::string& line : plan_in_words(model)) write_stdout(line + "\n");
}

}  // namespace tandem::cli
