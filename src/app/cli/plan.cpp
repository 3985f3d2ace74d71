#include "app/cli/commands.h"
#include "base/os/process.h"
#include "model/architectures.h"
#include "session/plan_json.h"
#include "session/ranks.h"

namespace tandem::cli {

void plan(const config::Config& config, cluster::Link* link) {
  const formats::Gguf gguf = session::open_model(config);
  const session::Plan planned = session::plan_model(config, gguf, model::read_model(gguf, config.rope),
                                                    session::serving_workload(config, link), link);
  if (link != nullptr) session::release_ranks(*link);
  if (config.plans_in_json) return write_stdout(session::plan_as_json(planned, gguf));
  for (const std::string& line : session::plan_in_words(planned)) write_stdout(line + "\n");
}

}  // namespace tandem::cli
