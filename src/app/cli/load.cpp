#include "app/cli/load.h"

#include <algorithm>

#include "app/cli/cpu_setup.h"
#include "app/cli/gpu_setup.h"
#include "app/cli/membership.h"
#include "app/cli/plan_json.h"
#include "app/cli/ranks.h"
#include "base/error.h"
#include "base/log_setup.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "engine/sampling_defaults.h"
#include "model/architectures.h"
#include "model/lower.h"
#include "runtime/plan/kv_choice.h"

namespace tandem::cli {
namespace {

sampling::Settings choose_sampling(const config::GenerationConfig& flags, const formats::Metadata& metadata,
                                   const tokenizer::Tokenizer& tokenizer) {
  sampling::Settings settings = engine::sampling_from_file(metadata);
  for (const auto& change : flags.sampling) change(settings);
  for (const auto turn_off : flags.omissions) turn_off(settings);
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
  if (!config.names_model()) {
    fail<UsageError>("no model is named; give -m FILE.gguf or -hf USER/REPO");
  }
  return formats::Gguf::open(hub::resolve_model(config.source), config.overrides);
}

void check_metadata(const config::Config& config, const formats::Gguf& gguf) {
  const log::Silence silence;
  choose_sampling(config.generation, gguf.metadata(), tokenizer::Tokenizer(gguf.metadata()));
}

std::optional<engine::Pooling> choose_pooling(const config::ServerConfig& flags, const formats::Metadata& metadata) {
  constexpr std::array<std::string_view, 5> kInFiles{"", "mean", "cls", "last", ""};
  const std::string key = fmt::format("{}.pooling_type", metadata.string("general.architecture").value_or(""));
  const std::string_view in_file = kInFiles.at(static_cast<size_t>(metadata.integer(key, 0, 4).value_or(0)));
  const std::string_view name = flags.pooling.empty() ? in_file : flags.pooling;
  if (!flags.embeds && name.empty()) return std::nullopt;
  return name == "mean" ? engine::Pooling::Mean : name == "cls" ? engine::Pooling::First : engine::Pooling::Last;
}

Workload serving_workload(const config::Config& config) {
  const config::ServerConfig& server = config.server;
  const config::CacheConfig& cache = server.cache;
  return {.sequences = server.parallel,
          .cache = {.bytes = cache.memory_bytes,
                    .checkpoints = cache.checkpoints,
                    .uses_disk = !cache.folder.empty() && cache.disk_bytes != 0U && cluster_link() == nullptr},
          .generates = true,
          .may_embed = true};
}

PlannedModel plan_model(const config::Config& config, const formats::Gguf& gguf, const model::ModelSpec& spec,
                        const Workload& workload) {
  explain_changes(config.cpu);
  exec::RunnerOptions options = config.runner;
  options.kv_types = exec::choose_kv_types(options.kv_types, spec.attention_shapes, config.forces_kv_types);
  options.logit_rows = workload.logit_rows;
  options.memory.sequences = workload.sequences;
  options.memory.cache = workload.cache;
  options.memory.trained_context = spec.trained_context;
  if (config.wants_trained_context) options.memory.context = spec.trained_context;
  options.rows_to_stream = rows_to_stream(config.cpu);
  PlannedModel planned;
  if (workload.generates) {
    planned.speculation = speculation_settings(config.speculation);
    planned.drafter = DrafterRecipe::find(config, gguf, spec, options.kv_types);
    options.draft_rows = planned.speculation.rows(planned.drafter.has_value());
  }
  const bool embeds = workload.may_embed && choose_pooling(config.server, gguf.metadata());
  planned.program =
      model::lower(spec, options.kv_types.keys, embeds || (planned.drafter && planned.drafter->needs_hidden_states()));
  if (cluster_link() != nullptr || config.cluster.assumed_memory.size() > 1) {
    plan_ranks(config, gguf, spec, options, cluster_link(), planned);
    return planned;
  }
  if (!config.cluster.shares.empty())
    log::warn("--rank-split has no effect, since mpirun has not started several ranks");
  planned.devices.push_back(make_device(config.cpu));
  options.placement = add_gpus(config, gguf, planned.devices);
  if (planned.drafter) options.drafter = planned.drafter->place(planned.devices, options);
  planned.plan = exec::make_plan(planned.program, planned.devices, options);
  return planned;
}

std::unique_ptr<exec::Runner> load_runner(PlannedModel& planned, const model::ModelSpec& spec) {
  const Stopwatch loading;
  for (const std::string& line : plan_in_words(planned)) log::info("{}", line);
  auto runner = planned.whole_program
                    ? load_ranks(planned, *cluster_link())
                    : load_vetted(std::move(planned.program), planned.devices, std::move(planned.plan));
  log::info("loaded a {} model of {} layers on the {} in {:.1f} s", spec.architecture, spec.layers.size(),
            runner->description(), loading.seconds());
  return runner;
}

LoadedModel::LoadedModel(const config::Config& config, const Workload& workload)
    : gguf(open_model(config)),
      files(gguf.files()),
      spec(model::read_model(gguf, config.rope)),
      tokenizer(gguf.metadata()),
      sampling(choose_sampling(config.generation, gguf.metadata(), tokenizer)) {
  choose_pooling(config.server, gguf.metadata());  // It reads a key that may be overridden.
  warn_of_unused_overrides(gguf.metadata());
  PlannedModel planned = plan_model(config, gguf, spec, workload);
  runner = load_runner(planned, spec);
  speculation = planned.speculation;
  if (!planned.drafter) return;
  drafter = planned.drafter->load(*runner);
  std::ranges::copy(planned.drafter->files(), std::back_inserter(files));
}

}  // namespace tandem::cli
