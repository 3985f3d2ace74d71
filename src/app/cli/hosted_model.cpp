#include "app/cli/hosted_model.h"

#include "app/cli/membership.h"
#include "app/server/api.h"
#include "base/sizes.h"
#include "base/text.h"
#include "base/version/version.h"
#include "engine/cache/disk_namespace.h"

namespace tandem::cli {
namespace {

constexpr uint64_t kDiskCacheBytes = 16 * kGiB;

server::Options options_with_model(const config::Config& config, const LoadedModel& model) {
  server::Options options = server_options(config);
  options.pooling = choose_pooling(config.server, model.gguf.metadata());
  options.model_id = options.aliases.empty() ? model.gguf.path().filename().string() : options.aliases.front();
  options.model_path = model.gguf.path();
  options.sampling = model.sampling;
  return options;
}

std::unique_ptr<disk::Store> open_store(const config::CacheConfig& flags) {
  if (flags.folder.empty() && flags.disk_bytes > 0U) log::warn("--cache-disk has no effect without --cache-dir");
  if (flags.folder.empty() || flags.disk_bytes == 0U) return nullptr;
  if (cluster_link() != nullptr) {
    log::warn("--cache-dir has no effect in a cluster, which has no disk tier; prompts are reused from memory alone");
    return nullptr;
  }
  try {
    return std::make_unique<disk::Store>(flags.folder, flags.disk_bytes.value_or(kDiskCacheBytes));
  } catch (const Error& error) {
    fail("--cache-dir cannot be used: {}", error.what());
  }
}

engine::EngineOptions engine_options(const config::ServerConfig& flags, const LoadedModel& model, disk::Store* store) {
  engine::EngineOptions options = model.engine_options();
  options.queue_length = flags.queue_length;
  options.on_finish = server::log_request;
  options.store = store;
  if (store == nullptr) return options;
  const exec::Runner& runner = *model.runner;
  options.disk_namespace =
      disk::find_namespace(*store, model.gguf, model.spec.ropes, runner.capacity().kv_types, runner.arithmetic());
  log::info("disk cache: {} holds {} of at most {}", store->root().string(), format_bytes(store->used_bytes()),
            format_bytes(store->limit_bytes()));
  return options;
}

}  // namespace

server::Options server_options(const config::Config& config) {
  const config::ServerConfig& flags = config.server;
  return {.aliases = flags.aliases,
          .version = fmt::format("tandem-{}", version::number()),
          .longest_reply = flags.longest_reply,
          .stop_strings = config.run.stop_strings,
          .max_tokens = config.generation.max_tokens,
          .ignore_eos = config.generation.ignore_end,
          .context_shift = config.generation.shifts_context,
          .kept_tokens = config.generation.kept_tokens,
          .cache_prompt = flags.cache_prompt,
          .grammar = flags.grammar,
          .json_schema = flags.json_schema,
          .chat_template = flags.chat.template_source,
          .template_kwargs = flags.chat.template_kwargs,
          .thinking = flags.chat.thinking,
          .thinking_budget = flags.chat.thinking_budget,
          .thinking_effort = flags.chat.thinking_effort,
          .system_prompt = config.run.system_prompt,
          .reasoning_format = flags.chat.reasoning_format,
          .access = {.api_keys = config::api_keys(config),
                     .admin_keys = flags.admin_keys,
                     .shares_cache = flags.shares_cache,
                     .cors_origins = flags.cors_origins},
          .prefix = flags.api_prefix,
          .web_page = flags.web_page,
          .metrics = flags.metrics,
          .slots = flags.slots};
}

HostedModel::HostedModel(const config::Config& config)
    : store_(open_store(config.server.cache)),
      model_(config, serving_workload(config)),
      engine_(*model_.runner, model_.tokenizer, engine_options(config.server, model_, store_.get())),
      service_(engine_, model_.gguf, options_with_model(config, model_)) {}

server::Claim HostedModel::claim() const {
  const exec::Plan& plan = model_.runner->whole_plan();
  server::Claim claim(model_.runner->devices().size());
  claim[exec::kHost] = plan.host.planned_bytes();
  for (const exec::GpuPlan& gpu : plan.gpus) claim[gpu.device] = gpu.planned() - gpu.headroom;
  return claim;
}

}  // namespace tandem::cli
