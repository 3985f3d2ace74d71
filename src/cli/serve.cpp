#include <atomic>
#include <cstdlib>
#include <future>
#include <thread>

#include "base/process.h"
#include "base/sizes.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/load.h"
#include "disk/shelf.h"
#include "server/api.h"

namespace tandem::cli {
namespace {

/// Less than the ten seconds that Docker waits before it kills.
constexpr std::chrono::seconds kDrainTime{8};

constexpr uint64_t kDiskCacheBytes = 16 * kGiB;

/// Receives SIGINT and SIGTERM. Loading cannot be interrupted and leaves nothing to save, so a signal that comes before
/// wait() ends the process at once, as does a second one.
class Termination {
 public:
  /// Make it before any other thread starts.
  Termination() {
    defer_termination_signals();
    std::thread([state = state_] {
      wait_for_termination();
      if (state->awaited) {
        state->signalled.set_value();
        wait_for_termination();
      }
      std::_Exit(0);
    }).detach();
  }

  /// Calls `announce` once a signal would be waited for.
  void wait(const std::function<void()>& announce) {
    const std::future<void> signalled = state_->signalled.get_future();
    state_->awaited = true;
    announce();
    signalled.wait();
  }

 private:
  struct State {
    std::atomic<bool> awaited = false;
    std::promise<void> signalled;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

http::ServerOptions transport_options(const config::ServerConfig& flags) {
  http::ServerOptions options{.host = flags.host, .port = flags.port, .make_error = server::transport_error};
  if (flags.timeout_seconds) {
    options.limits.body_time = options.limits.write_time = std::chrono::seconds(*flags.timeout_seconds);
  }
  return options;
}

server::Options options_from_flags(const config::Config& config) {
  const config::ServerConfig& flags = config.server;
  return {.aliases = flags.aliases,
          .version = "tandem-" TANDEM_VERSION,
          .longest_reply = flags.longest_reply,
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
          .reasoning_format = flags.chat.reasoning_format,
          .access = {.api_keys = config::api_keys(flags), .cors_origins = flags.cors_origins},
          .web_page = flags.web_page,
          .metrics = flags.metrics,
          .slots = flags.slots};
}

server::Options with_model(server::Options options, const LoadedModel& model) {
  options.model_id = options.aliases.empty() ? model.gguf.path().filename().string() : options.aliases.front();
  options.model_path = model.gguf.path();
  options.sampling = model.sampling;
  return options;
}

std::unique_ptr<disk::Store> open_store(const config::CacheConfig& flags) {
  if (flags.folder.empty() && flags.disk_bytes > 0U) log::warn("--cache-disk has no effect without --cache-dir");
  if (flags.folder.empty() || flags.disk_bytes == 0U) return nullptr;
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
  options.shelf =
      disk::find_shelf(*store, model.gguf, model.spec.rope, runner.capacity().kv_types, runner.arithmetic());
  log::info("disk cache: {} holds {} of at most {}", store->root().string(), format_bytes(store->used_bytes()),
            format_bytes(store->limit_bytes()));
  return options;
}

}  // namespace

void serve(const config::Config& config) {
  Termination termination;
  const server::Options options = options_from_flags(config);

  // The port opens first, so that a taken one is reported at once and clients can tell loading from absence.
  std::atomic<const server::Api*> ready = nullptr;
  http::Server listener(transport_options(config.server), [&](http::Exchange& exchange) {
    const server::Api* api = ready;
    api != nullptr ? api->handle(exchange) : server::handle_while_loading(options, exchange);
  });
  if (!listener.is_loopback() && options.access.api_keys.empty()) {
    log::warn("anyone who can reach {} may use the model; set --api-key, or use --host 127.0.0.1", listener.address());
  }

  const std::unique_ptr<disk::Store> store = open_store(config.server.cache);
  const LoadedModel model(config, serving_workload(config.server));
  engine::Engine engine(*model.runner, model.tokenizer, engine_options(config.server, model, store.get()));
  const server::Api api(engine, model.gguf, with_model(options, model));
  termination.wait([&] {
    ready = &api;
    log::info("listening on {}", listener.address());
  });
  log::info("stopping; running requests have {} s to finish", kDrainTime.count());
  listener.drain(kDrainTime);
}

}  // namespace tandem::cli
