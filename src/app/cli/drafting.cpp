#include "app/cli/drafting.h"

#include "app/cli/gpu_setup.h"
#include "base/text.h"
#include "engine/speculation/draft_model.h"
#include "engine/speculation/mtp_drafter.h"
#include "model/architectures.h"
#include "model/lower.h"
#include "runtime/placement/layers.h"

namespace tandem::cli {
namespace {

using Source = config::SpeculationConfig::Source;

constexpr size_t kDrafterRows = 256;

/// Models of one family pad their vocabularies to different sizes.
void require_same_vocabulary(const formats::Gguf& draft, const formats::Gguf& model) {
  constexpr size_t kMostPadding = 512;
  const auto* ours = draft.metadata().strings("tokenizer.ggml.tokens");
  const auto* theirs = model.metadata().strings("tokenizer.ggml.tokens");
  const auto refuse = [&](const std::string& reason) {
    fail(
        "{} cannot draft for {}, since their vocabularies differ: {}; use a smaller model of the same family, or leave "
        "out -md",
        draft.path().string(), model.path().string(), reason);
  };
  if (ours == nullptr || theirs == nullptr) return refuse("one has none");
  if (std::max(ours->size(), theirs->size()) - std::min(ours->size(), theirs->size()) > kMostPadding)
    refuse(fmt::format("it has {} tokens, and the model {}", ours->size(), theirs->size()));
  for (size_t id = 0; id < std::min(ours->size(), theirs->size()); ++id) {
    const std::string& own = (*ours)[id];
    const std::string& other = (*theirs)[id];
    if (own != other && !own.starts_with("[PAD") && !other.starts_with("[PAD"))
      refuse(fmt::format("its token {} is {}, and the model's {}", id, quote(own), quote(other)));
  }
}

}  // namespace

speculation::Settings speculation_settings(const config::SpeculationConfig& flags) {
  speculation::Settings settings = flags.settings;
  settings.uses_ngrams = flags.uses(Source::Ngram);
  settings.uses_lookahead = flags.uses(Source::Lookahead);
  if (settings.least > settings.longest_chain() && settings.most != 0U)
    log::warn("--draft-min {} is more than --draft-max {}, so drafts will be dropped", settings.least,
              settings.longest_chain());
  return settings;
}

std::optional<DrafterRecipe> DrafterRecipe::find(const config::Config& config, const formats::Gguf& gguf,
                                                 const model::ModelSpec& spec, ops::KvTypes kv_types) {
  const config::SpeculationConfig& flags = config.speculation;
  const bool has_file = !flags.draft.path.empty() || !flags.draft.repository.empty();
  if (!flags.uses(Source::Model) && !flags.uses(Source::Mtp)) {
    if (has_file) log::warn("the draft model is not used, since --spec-type or --draft-max turns it off");
    return std::nullopt;
  }
  if (!has_file && !flags.uses(Source::Mtp))
    fail<UsageError>("--spec-type draft-simple needs a draft model; give -md FILE.gguf");
  hub::ModelSource source = flags.draft;
  source.token = config.source.token;
  source.offline = config.source.offline;
  const formats::Gguf file = has_file ? formats::Gguf::open(hub::resolve_model(source)) : gguf;

  DrafterRecipe recipe;
  if (has_file) recipe.files_ = file.files();
  recipe.options_ = {.batch_rows = kDrafterRows, .draft_rows = flags.settings.longest_chain(), .kv_types = kv_types};
  recipe.options_.placement.gpu_layers = flags.gpu_layers;
  const bool is_whole_model = file.find("blk.0.attn_norm.weight") != nullptr;
  if (flags.uses(Source::Mtp) || !is_whole_model) recipe.mtp_head_ = model::read_mtp_head(file, spec);
  if (recipe.mtp_head_) {
    log::info("drafting with the MTP block of {}, which is experimental", file.path().string());
    recipe.program_ = model::lower(*recipe.mtp_head_, spec, kv_types.keys);
    return recipe;
  }
  if (flags.uses(Source::Mtp))
    log::warn("{} has no MTP block for this model, so draft-mtp has no effect", file.path().string());
  if (!has_file) return std::nullopt;
  require_same_vocabulary(file, gguf);
  const model::ModelSpec draft = model::read_model(file, config.rope);
  recipe.options_.kv_types = {flags.key_type.value_or(kv_types.keys), flags.value_type.value_or(kv_types.values)};
  recipe.program_ = model::lower(draft, recipe.options_.kv_types.keys);
  return recipe;
}

/// The model's plan has left room, so this one is told that there is plenty.
exec::Plan DrafterRecipe::plan(const exec::Devices& devices, size_t pages, size_t sequences) const {
  exec::RunnerOptions options = options_;
  options.assumed_memory = UINT64_MAX / 4;
  options.memory = {.context = pages * ops::kPageTokens,
                    .trained_context = SIZE_MAX,
                    .sequences = sequences,
                    .cache = {.bytes = std::nullopt, .checkpoints = sequences, .keeps_pages = false}};
  return exec::make_plan(program_, devices, options);
}

/// Without -ngld it goes to the first GPU, unless it would crowd the model out.
std::map<size_t, exec::Reserve> DrafterRecipe::place(const exec::Devices& devices, const exec::RunnerOptions& model) {
  std::vector<size_t> gpus =
      devices.size() == 1 ? std::vector<size_t>() : placement::gpus_for_layers(model.placement, devices.size());
  gpus.resize(std::min<size_t>(gpus.size(), 1));
  uint64_t weights = 0;
  for (const ops::Matrix& matrix : program_.matrices) weights += matrix.bytes();
  const bool is_small = !gpus.empty() && weights < devices[gpus[0]]->available_bytes() / 4;
  options_.placement = {.gpu_layers = options_.placement.gpu_layers.value_or(is_small ? SIZE_MAX : 0),
                        .gpus = gpus,
                        .keeps_kv_on_host = model.placement.keeps_kv_on_host};
  const size_t sequences = model.memory.sequences;
  const exec::Plan trial = plan(devices, kDrafterRows / ops::kPageTokens, sequences);
  const exec::MemoryPlan& host = trial.host;
  std::map<size_t, exec::Reserve> reserves{
      {exec::kHost, {host.planned_bytes() - host.headroom_bytes - host.kv_bytes, host.page_bytes}}};
  for (const exec::GpuPlan& gpu : trial.gpus) {
    reserves[gpu.device] = {gpu.weights + gpu.state + gpu.scratch,
                            gpu.footprint.kv_page + sequences * gpu.footprint.page_entry};
    reserves[exec::kHost].page_bytes -= gpu.footprint.kv_page;
  }
  return reserves;
}

DrafterRecipe::Loaded DrafterRecipe::load(const exec::Runner& model) {
  exec::Plan planned = plan(model.devices(), model.plan().allocation.pages, model.plan().sequences);
  Loaded loaded{load_vetted(std::move(program_), model.devices(), std::move(planned))};
  if (mtp_head_) {
    loaded.drafter = std::make_unique<speculation::MtpDrafter>(*loaded.runner, *mtp_head_);
  } else {
    loaded.drafter = std::make_unique<speculation::DraftModel>(*loaded.runner);
  }
  return loaded;
}

}  // namespace tandem::cli
