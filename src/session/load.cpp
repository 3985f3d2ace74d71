#include "session/load.h"

#include <algorithm>

#include "base/error.h"
#include "base/log_setup.h"
#include "base/sizes.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "compute/cpu/device.h"
#include "engine/sampling_defaults.h"
#include "model/architectures.h"
#include "model/lower.h"
#include "session/devices.h"
#include "session/plan_json.h"
#include "session/ranks.h"
#include "text/sampling/order.h"

namespace tandem::session {
namespace {

sampling::Settings choose_sampling(const GenerationOptions& options, const formats::Metadata& metadata,
                                   const tokenizer::Tokenizer& tokenizer) {
  sampling::Settings settings = engine::sampling_from_file(metadata);
  if (const auto order = options.sampler_order ? std::nullopt : engine::sampler_order_from_file(metadata))
    sampling::set_order(settings, *order);
  for (const auto& change : options.sampling) change(settings);
  if (options.sampler_order) sampling::set_order(settings, *options.sampler_order);
  if (settings.adaptive_target >= 0 && std::ranges::count(settings.order, sampling::SamplerType::AdaptiveP) == 0)
    fail<UsageError>("--adaptive-target would have no effect; add adaptive_p to --samplers, or leave it out");
  settings.dry_sequence_breakers = engine::dry_breakers(tokenizer, options.dry_breakers);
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

/// Measurements need the final speed, GPUs pin and upload the host's weights, and --no-mmap forbids running from the
/// file. A small model would gain only milliseconds.
bool should_load_in_background(const Options& options, const Workload& workload, const Plan& plan) {
  constexpr uint64_t kLeastBytes = 32 * kMiB;
  return workload.generates && plan.link == nullptr && options.runner.memory.allow_mapping &&
         plan.devices.size() == 1 && plan.layout.host.resident_bytes >= kLeastBytes;
}

}  // namespace

hub::ModelSource source_of(const Options& options) {
  hub::ModelSource source = options.source;
  if (!options.vision.is_off && !options.vision.names_projector())
    source.projector_types = model::projector_type_names();
  return source;
}

formats::Gguf open_model(const Options& options) {
  if (!options.names_model()) {
    fail<UsageError>("no model is named; give -m FILE.gguf or -hf USER/REPO");
  }
  const bool is_renamed = std::ranges::count(options.overrides, "general.architecture", &formats::Override::key) > 0;
  const hub::ModelSource source = source_of(options);
  const std::filesystem::path path =
      hub::resolve_model(source, is_renamed ? std::vector<std::string_view>() : model::architecture_names());
  formats::Gguf gguf = formats::Gguf::open(path, options.overrides, options.extra_shards);
  if (!options.experts_used) return gguf;
  // The key's name depends on the architecture, which is known only now.
  std::vector<formats::Override> overrides = options.overrides;
  const std::string_view architecture = gguf.metadata().string("general.architecture").value_or("");
  overrides.push_back({fmt::format("{}.expert_used_count", architecture), *options.experts_used});
  return formats::Gguf::open(path, overrides, options.extra_shards);
}

void check_metadata(const Options& options, const formats::Gguf& gguf) {
  const log::Silence silence;
  choose_sampling(options.generation, gguf.metadata(), tokenizer::Tokenizer(gguf.metadata()));
}

Workload serving_workload(const Options& options, const cluster::Link* link) {
  constexpr size_t kDefaultSlots = 16;
  const CacheOptions& cache = options.cache;
  return {.sequences = options.serving.parallel.value_or(kDefaultSlots),
          .sequences_give_way = !options.serving.parallel,
          .cache = {.bytes = cache.memory_bytes,
                    .checkpoints = cache.checkpoints,
                    .uses_disk = !cache.folder.empty() && cache.disk_bytes != 0U && link == nullptr},
          .generates = true,
          .serves = true};
}

namespace {

Plan plan_decoder(const Options& options, const formats::Gguf& gguf, const model::ModelSpec& spec,
                  const Workload& workload, cluster::Link* link, std::optional<ProjectorPlan> projector) {
  plan::RunnerOptions runner = options.runner;
  runner.kv_types = plan::choose_kv_types(runner.kv_types, spec.attention_shapes, options.forces_kv_types);
  runner.logit_rows = std::max(runner.logit_rows, workload.logit_rows);
  runner.memory.sequences = workload.sequences;
  runner.memory.sequences_give_way = workload.sequences_give_way;
  runner.memory.cache = workload.cache;
  runner.memory.trained_context = spec.trained_context;
  if (options.wants_trained_context) runner.memory.context = spec.trained_context;
  if (options.longest_context)
    runner.memory.context = std::min(*options.longest_context, runner.memory.context.value_or(SIZE_MAX));
  runner.rows_to_stream = rows_to_stream(options.cpu);
  Plan plan{.projector = std::move(projector), .link = link};
  if (workload.generates) {
    plan.speculation = speculation_settings(options.speculation);
    plan.drafter = DrafterPlan::find(options, gguf, spec, runner.kv_types);
    runner.draft_rows = plan.speculation.rows(plan.drafter && !plan.drafter->is_default());
  }
  const bool embeds = workload.serves && choose_pooling(options.serving, gguf.metadata(), spec);
  const model::HiddenRows own_hidden = embeds ? model::HiddenRows::All : model::HiddenRows::None;
  const model::HiddenRows hidden = plan.drafter ? std::max(own_hidden, plan.drafter->hidden_rows()) : own_hidden;
  plan.program = model::lower(spec, runner.kv_types.keys, hidden);
  if (!runner.keeps_full_pages) runner.memory.window = plan::longest_window(plan.program);
  if (link != nullptr || options.cluster.assumed_memory.size() > 1) {
    plan_ranks(options, gguf, spec, runner, hidden, plan);
    return plan;
  }
  if (!options.cluster.shares.empty())
    log::warn("--rank-split has no effect, since mpirun has not started several ranks");
  plan.devices.push_back(make_cpu(options.cpu));
  runner.placement = add_gpus(options, gguf, plan.devices);
  if (plan.projector) runner.encoder = plan.projector->place(plan.devices, plan.program, runner);
  if (!plan.drafter || !plan.drafter->is_default()) {
    if (plan.drafter) runner.drafter = plan.drafter->place(plan.devices, runner);
    plan.layout = plan::make_plan(plan.program, plan.devices, runner);
    return plan;
  }
  ops::Program without_head = model::lower(spec, runner.kv_types.keys, own_hidden);
  plan.layout = plan::make_plan(without_head, plan.devices, runner);
  if (!plan.drafter->add_if_spare(plan.program, plan.devices, runner, plan.layout)) {
    plan.drafter.reset();
    plan.program = std::move(without_head);
  }
  return plan;
}

}  // namespace

Plan plan_model(const Options& options, const formats::Gguf& gguf, const model::ModelSpec& spec,
                const Workload& workload, cluster::Link* link) {
  log_cpu_adjustments(options.cpu);
  if (spec.encoder)
    return plan_encoder(options, gguf, spec, workload, link != nullptr || options.cluster.assumed_memory.size() > 1);
  std::optional<ProjectorPlan> projector = workload.generates ? ProjectorPlan::find(options, gguf, spec) : std::nullopt;
  if (!projector) return plan_decoder(options, gguf, spec, workload, link, std::nullopt);
  model::ModelSpec seeing = spec;
  seeing.deepstack_layers = projector->deepstack_layers();
  try {
    return plan_decoder(options, gguf, seeing, workload, link, std::move(projector));
  } catch (const Error& error) {
    // A projector that nobody asked for must not stop a model. Ranks cannot begin their negotiation again.
    if (options.vision.names_projector() || link != nullptr) throw;
    Plan plan = plan_decoder(options, gguf, spec, workload, link, std::nullopt);
    log::warn("the model takes no images, since with its projector {}", error.what());
    return plan;
  }
}

std::unique_ptr<exec::Runner> load_runner(Plan& plan, const model::ModelSpec& spec) {
  const Stopwatch loading;
  for (const std::string& line : plan_in_words(plan)) log::info("{}", line);
  auto runner = plan.whole_program ? load_ranks(plan)
                                   : self_test_and_load(std::move(plan.program), plan.devices, std::move(plan.layout));
  log::info("loaded a {} model of {} layers on the {} in {:.1f} s", spec.architecture, spec.layer_count(),
            runner->description(), loading.seconds());
  return runner;
}

LoadedModel::LoadedModel(const Options& options, const Workload& workload, cluster::Link* link)
    : gguf(open_model(options)),
      files(gguf.files()),
      spec(read_spec(options, gguf)),
      tokenizer(gguf.metadata()),
      sampling(choose_sampling(options.generation, gguf.metadata(), tokenizer)),
      pooling(choose_pooling(options.serving, gguf.metadata(), spec)),
      reranker(workload.serves ? find_reranker(options.serving, gguf.metadata(), spec, tokenizer) : std::nullopt) {
  hub::note_use_if_stored(options.source, gguf.path());
  warn_of_unused_overrides(gguf.metadata());
  adapter_digests = digest_adapters(spec);
  adapter_scales = options.adapters.initial_scales();
  for (size_t id = 0; id < spec.adapters.size(); ++id) {
    const model::Adapter& adapter = spec.adapters[id];
    log::info("adapter {}: {} updates {} matrices, at a scale of {}", id, adapter.path.string(), adapter.updates.size(),
              adapter_scales[id]);
    std::ranges::copy(adapter.files, std::back_inserter(files));
  }
  load_on_sound_gpus(options, link != nullptr, [&](const Options& chosen) {
    image_encoder.reset();
    runner.reset();  // A drafter's self-test may have failed after the model was loaded.
    Plan plan = plan_model(chosen, gguf, spec, workload, link);
    if (should_load_in_background(chosen, workload, plan))
      dynamic_cast<cpu::Device&>(*plan.devices[placement::kHost]).load_in_background();
    runner = load_runner(plan, spec);
    speculation = plan.speculation;
    if (plan.projector) {
      image_encoder = plan.projector->load(*runner);
      projector_files = plan.projector->files();
      std::ranges::copy(projector_files, std::back_inserter(files));
    }
    if (!plan.drafter) return;
    drafter = plan.drafter->load(*runner);
    std::ranges::copy(plan.drafter->files(), std::back_inserter(files));
  });
}

}  // namespace tandem::session
