#include <atomic>
#include <cstdlib>
#include <future>
#include <thread>

#include "app/cli/commands.h"
#include "app/cli/hosted_model.h"
#include "app/cli/membership.h"
#include "app/cli/offers.h"
#include "app/server/api.h"
#include "base/os/process.h"

namespace tandem::cli {
namespace {

/// Less than the ten seconds that Docker waits before it kills.
constexpr std::chrono::seconds kDrainTime{8};

/// mpirun kills a second after it asks.
constexpr std::chrono::milliseconds kDrainTimeOfRank{600};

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
        state->wake();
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

  /// Ends wait(), as a signal would.
  void request() { state_->wake(); }

 private:
  struct State {
    void wake() {
      if (!is_woken.exchange(true)) signalled.set_value();
    }

    std::atomic<bool> is_woken = false;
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

/// Holds whatever is served, and outlives the listener's handlers.
struct Models {
  explicit Models(const config::Config& config) {
    const config::CatalogConfig& catalog = config.catalog;
    const bool sleeps = catalog.unloads_idle && catalog.idle_seconds.value_or(HUGE_VAL) < HUGE_VAL;
    if (!catalog.names_models() && !config.names_model())
      fail<UsageError>("no model is named; give -m FILE.gguf, -hf USER/REPO or --models-path DIR");
    served.has_one_model = !catalog.names_models() && !sleeps;
    if (!served.has_one_model && cluster_link() != nullptr)
      fail<UsageError>(
          "a cluster serves one model, always loaded; give -m, and leave out --models-path and --sleep-idle-seconds");
    served.registry =
        &registry.emplace(served.has_one_model ? permanent_offer(config) : offers_from(config), catalog.most_loaded);
    const std::vector<server::Offer> offers = registry->offers();
    if (config.names_model()) registry->acquire(offers.front(), [] { return false; });
    if (catalog.names_models())
      log::info("{} model(s) on offer; each loads on first use",
                std::ranges::count_if(offers, &server::Offer::is_listed));
  }

  std::optional<server::Registry> registry;
  server::Served served;
};

}  // namespace

void serve(const config::Config& config) {
  Termination termination;
  const server::Options options = server_options(config);

  // The port opens first, so that a taken one is reported at once and clients can tell loading from absence.
  std::atomic<const Models*> ready = nullptr;
  http::Server listener(transport_options(config.server), [&](http::Exchange& exchange) {
    const Models* models = ready;
    server::answer(options, models != nullptr ? models->served : server::Served(), exchange);
  });
  if (!listener.is_loopback() && !options.access.needs_key()) {
    log::warn("anyone who can reach {} may use the model; set --api-key, or use --host 127.0.0.1", listener.address());
  }

  const Models models(config);
  cluster::Link* link = cluster_link();
  termination.wait([&] {
    ready = &models;
    log::info("listening on {}{}", listener.address(), options.prefix);
    if (link != nullptr) link->on_fault([&] { termination.request(); });
  });
  const std::chrono::milliseconds grace = link != nullptr ? kDrainTimeOfRank : kDrainTime;
  log::info("stopping; running requests have {:g} s to finish", std::chrono::duration<double>(grace).count());
  listener.drain(grace);
  if (link == nullptr) return;
  link->on_fault([] {});
  link->throw_any_fault();
}

}  // namespace tandem::cli
