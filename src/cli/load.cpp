#include "cli/load.h"

#include <algorithm>

#include "base/error.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "cli/cpu_setup.h"
#include "engine/sampling_defaults.h"
#include "exec/kv_choice.h"
#include "model/architectures.h"
#include "model/lower.h"

namespace tandem::cli {
namespace {

sampling::Settings choose_sampling(const config::GenerationConfig& flags, const formats::Metadata& metadata,
                                   const tokenizer::Tokenizer& tokenizer) {
  sampling::Settings settings = engine::sampling_from_file(metadata);
  for (const auto& change : flags.sampling) change(settings);
  settings.dry_sequence_breakers = engine::dry_breakers(tokenizer, flags.dry_breakers);
  sampling::validate(settings, tokenizer.size());
  return settings;
}

void warn_of_unused_overrides(const formats::Metadata& metadata) {
  std::vector<std::string_view> keys;
  const std::vector<std::string> unused = metadata.unused_overrides();
  for (const auto& entry : metadata.entries()) {
    if (std::ranges::find(unused, entry.key) == unused.end()) keys.push_back(entry.key);
  }
  for (const std::string& key : unused) {
    // Only some commands read the template, and they do so later.
    if (key == "tokenizer.chat_template") continue;
    const auto near = nearest_word(key, keys);
    log::warn("--override-kv {} has no effect on this model{}", quote(key),
              near ? fmt::format("; did you mean {}?", *near) : "");
  }
}

}  // namespace

formats::Gguf open_model(const config::Config& config) {
  if (config.source.path.empty() && config.source.repository.empty()) {
    fail<UsageError>("no model is named; give -m FILE.gguf or -hf USER/REPO");
  }
  return formats::Gguf::open(hub::resolve_model(config.source), config.overrides);
}

std::unique_ptr<exec::Runner> load_runner(const config::Config& config, const model::ModelSpec& spec,
                                          const Workload& workload) {
  if (config.wants_gpu)
    log::warn("-ngl has no effect, since this build has no GPU back end; the model runs on the CPU");
  explain_changes(config.cpu);
  exec::RunnerOptions options = config.runner;
  options.kv_types = exec::choose_kv_types(options.kv_types, spec.attention, config.forces_kv_types);
  options.logit_rows = workload.logit_rows;
  options.memory.sequences = workload.sequences;
  options.memory.cache = workload.cache;
  options.memory.trained_context = spec.trained_context;
  if (config.wants_trained_context) options.memory.context = spec.trained_context;
  const Stopwatch loading;
  auto runner =
      std::make_unique<exec::Runner>(model::lower(spec, options.kv_types.keys), make_device(config.cpu), options);
  log::info("loaded a {} model of {} layers on the {} in {:.1f} s", spec.architecture, spec.layers.size(),
            runner->device().description(), loading.seconds());
  return runner;
}

LoadedModel::LoadedModel(const config::Config& config, const Workload& workload)
    : gguf(open_model(config)),
      spec(model::read_model(gguf, config.rope)),
      tokenizer(gguf.metadata()),
      sampling(choose_sampling(config.generation, gguf.metadata(), tokenizer)) {
  warn_of_unused_overrides(gguf.metadata());
  runner = load_runner(config, spec, workload);
}

}  // namespace tandem::cli
