#include <atomic>
#include <cstdlib>
#include <future>
#include <thread>

#include "app/cli/commands.h"
#include "app/config/catalog.h"
#include "app/server/api.h"
#include "app/server/openai/response_store.h"
#include "app/server/routes.h"
#include "base/os/process.h"

namespace tandem::cli {
namespace {

/// Less than the ten seconds that Docker waits before it kills.
constexpr std::chrono::seconds kDrainTime{8};

/// mpirun sends SIGKILL a second after SIGTERM.
constexpr std::chrono::milliseconds kDrainTimeOfRank{600};

/// When the system is about to end the process, most of the time left is for saving the disk cache.
constexpr int kDrainShareOfTimeLeft = 5;

using TimeLeft = std::optional<std::chrono::milliseconds>;

/// Receives SIGINT and SIGTERM. Loading cannot be interrupted and leaves nothing to save, so a signal that comes before
/// wait() ends the process at once, as does a second one.
class Termination {
 public:
  /// Construct it before any other thread starts, so that all threads inherit the blocked signals.
  Termination() {
    defer_termination_signals();
    std::thread([state = state_] {
      const TimeLeft time_left = wait_for_termination();
      if (state->awaited) {
        state->wake(time_left);
        wait_for_termination();
      }
      std::_Exit(0);
    }).detach();
  }

  /// Blocks until a signal arrives. `announce` is called first, once a signal no longer ends the process at once.
  TimeLeft wait(const std::function<void()>& announce) {
    std::future<TimeLeft> signalled = state_->signalled.get_future();
    state_->awaited = true;
    announce();
    return signalled.get();
  }

  /// Ends wait(), as a signal would.
  void request() { state_->wake(std::nullopt); }

 private:
  struct State {
    void wake(TimeLeft time_left) {
      if (!is_woken.exchange(true)) signalled.set_value(time_left);
    }

    std::atomic<bool> is_woken = false;
    std::atomic<bool> awaited = false;
    std::promise<TimeLeft> signalled;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

http::ServerOptions transport_options(const config::ServerConfig& flags) {
  http::ServerOptions options{.host = flags.host, .port = flags.port, .make_error = server::transport_error};
  if (flags.timeout_seconds) {
    options.limits.body_time = options.limits.write_time = std::chrono::seconds(*flags.timeout_seconds);
  }
  if (flags.tls_key && !flags.tls_certificates) fail<UsageError>("--ssl-key-file needs --ssl-cert-file too");
  if (flags.tls_certificates && !flags.tls_key) fail<UsageError>("--ssl-cert-file needs --ssl-key-file too");
  if (flags.tls_key && flags.tls_certificates) {
    http::TlsIdentity& identity = options.tls.emplace();
    identity.key = {flags.tls_key->path, flags.tls_key->text};
    identity.certificates = {flags.tls_certificates->path, flags.tls_certificates->text};
  }
  return options;
}

std::unique_ptr<session::Registry> open_registry(const config::Config& config, cluster::Link* link) {
  using Mode = session::Registry::Mode;
  const config::CatalogConfig& catalog = config.catalog;
  const bool sleeps = catalog.unloads_idle && catalog.idle_seconds.value_or(HUGE_VAL) < HUGE_VAL;
  if (!catalog.names_models() && !config.names_model())
    fail<UsageError>("--hf-file needs a repository; add -hf user/repo");
  if (!catalog.names_models() && !sleeps) return std::make_unique<session::Registry>(config, link);
  if (link != nullptr)
    fail<UsageError>(
        "a cluster serves one model, always loaded; give -m, and leave out --models-path and --sleep-idle-seconds");
  auto registry = std::make_unique<session::Registry>(
      [models = config::Catalog(config)]() mutable { return models.entries(); },
      session::RegistryOptions{catalog.names_models() ? Mode::Many : Mode::Single, catalog.most_loaded,
                               config.runner.memory_limit.value_or(UINT64_MAX),
                               [web_page = config.server.web_page](const session::Session& loaded) {
                                 return server::props_while_asleep(loaded, web_page);
                               }});
  const std::vector<session::ModelEntry> entries = registry->entries();
  if (config.names_model()) registry->acquire(entries.front(), [] { return false; });
  for (const session::ModelEntry& entry : entries) {
    if (!entry.options || !entry.is_listed || !entry.options->serving.loads_on_startup) continue;
    try {
      registry->acquire(entry, [] { return false; });
    } catch (const session::LoadFailure&) {
      continue;  // The registry has logged the cause, and the other models are still served.
    }
  }
  const auto listed = std::ranges::count_if(entries, &session::ModelEntry::is_listed);
  if (catalog.serves_store && listed == 0) {
    log::info("{}; it is then served without a restart", hub::kHowToGetModel);
  } else if (catalog.names_models()) {
    log::info("{} model(s) available; each loads on first use", listed);
  }
  return registry;
}

}  // namespace

void serve(const config::Config& config, cluster::Link* link) {
  Termination termination;
  const std::vector<std::string> keys = config::api_keys(config);
  server::ResponseStores responses(config.server.stored_response_bytes, keys.size() + config.server.admin_keys.size());
  const server::Options options{.access = {.api_keys = keys,
                                           .admin_keys = config.server.admin_keys,
                                           .shares_cache = config.server.shares_cache,
                                           .cors_origins = config.server.cors_origins,
                                           .cors_methods = config.server.cors_methods,
                                           .cors_headers = config.server.cors_headers,
                                           .cors_credentials = config.server.cors_credentials},
                                .prefix = config.server.api_prefix,
                                .web_page = config.server.web_page,
                                .media_folder = config.server.media_folder,
                                .fetches_media = config.server.fetches_media,
                                .responses = &responses,
                                .hub_token = config.source.token,
                                .is_offline = config.source.offline,
                                .serves_store = config.catalog.serves_store};

  // The port opens first, so that a taken one is reported at once and clients can tell loading from absence.
  std::atomic<session::Registry*> ready = nullptr;
  http::Server listener(transport_options(config.server),
                        [&](http::Exchange& exchange) { server::answer(options, ready, exchange); });
  if (!listener.is_loopback() && !options.access.needs_key()) {
    log::warn("anyone who can reach {} may use the model; set --api-key, or use --host 127.0.0.1", listener.address());
  }

  const std::unique_ptr<session::Registry> registry = open_registry(config, link);
  const TimeLeft time_left = termination.wait([&] {
    ready = registry.get();
    log::info("listening on {}{}", listener.address(), options.prefix);
    if (link != nullptr) link->on_fault([&] { termination.request(); });
  });
  std::chrono::milliseconds grace = link != nullptr ? kDrainTimeOfRank : kDrainTime;
  if (time_left) grace = std::min(grace, *time_left / kDrainShareOfTimeLeft);
  log::info("stopping; running requests have {:g} s to finish", std::chrono::duration<double>(grace).count());
  listener.drain(grace);
  if (link == nullptr) return;
  link->on_fault([] {});
  link->throw_any_fault();
}

}  // namespace tandem::cli
