#include "app/cli/offers.h"

#include "app/cli/hosted_model.h"
#include "app/cli/membership.h"
#include "app/config/catalog.h"
#include "base/log_setup.h"
#include "base/os/memory.h"
#include "base/text.h"
#include "model/architectures.h"

namespace tandem::cli {
namespace {

/// LocalAI's, when its watchdog is on.
constexpr double kIdleSecondsInFolder = 900;

/// What makes a plan slower or shorter than another.
struct Comfort {
  size_t context = 0;
  uint64_t mapped_bytes = 0;
  uint64_t gpu_weights = 0;

  bool is_near(const Comfort& best) const {
    return context >= std::min(best.context, exec::kLeastModestContext) && mapped_bytes <= best.mapped_bytes &&
           gpu_weights >= best.gpu_weights;
  }
};

Comfort try_plan(const config::Config& config, const formats::Gguf& gguf) {
  const log::Silence silence;
  const exec::Plan plan = plan_model(config, gguf, model::read_model(gguf, config.rope), serving_workload(config)).plan;
  Comfort comfort{plan.host.context, plan.host.mapped_bytes};
  for (const exec::GpuPlan& gpu : plan.gpus) comfort.gpu_weights += gpu.weights;
  return comfort;
}

/// A model that could not load even then is an Error at once, so that it costs no other its place.
bool needs_more_room(const config::Config& config, uint64_t limit, const server::Claim& reclaimable) {
  const formats::Gguf gguf = open_model(config);
  check_metadata(config, gguf);
  config::Config alone = config;
  alone.runner.assumed_memory = std::min(available_memory(), *config.runner.memory_limit) + reclaimable[exec::kHost];
  alone.runner.memory_limit = limit;
  alone.gpu.reclaimed = reclaimable;
  const Comfort best = try_plan(alone, gguf);
  try {
    return !try_plan(config, gguf).is_near(best);
  } catch (const exec::NoRoom&) {
    return true;
  }
}

/// A drafter changes no answer, and galleries name one that may never have been fetched.
void drop_missing_drafter(config::Config& config) {
  std::string& path = config.speculation.draft.path;
  std::error_code error;
  if (path.empty() || std::filesystem::exists(path, error)) return;
  log::warn("the draft model {} is missing, so the model runs without it", path);
  path.clear();
  config.speculation.named.clear();
}

class Offerer {
 public:
  explicit Offerer(const config::Config& flags)
      : catalog_(flags),
        has_many_(flags.catalog.names_models()),
        most_bytes_(flags.runner.memory_limit.value_or(UINT64_MAX)) {}

  std::vector<server::Offer> offers() {
    std::vector<server::Offer> offers;
    for (config::CatalogEntry& entry : catalog_.entries()) {
      server::Offer& offer =
          offers.emplace_back(server::Offer{entry.names, entry.revision, entry.fault, entry.is_listed});
      if (!entry.config) continue;
      const config::CatalogConfig& options = entry.config->catalog;
      offer.is_pinned = options.is_pinned;
      offer.takes_any_name = !has_many_;
      if (options.unloads_idle) offer.idle_seconds = options.idle_seconds.value_or(kIdleSecondsInFolder);
      offer.load = [this, config = entry.config, id = entry.names.front()](const server::Room& room) {
        return load(*config, id, room);
      };
    }
    return offers;
  }

 private:
  /// The system's figure leaves out what loaded models have planned and not yet touched, so it is read while there are
  /// none.
  std::unique_ptr<server::Hosted> load(config::Config config, const std::string& id, const server::Room& room) {
    if (room.taken.empty()) budget_ = std::min(available_memory(), most_bytes_);
    const uint64_t limit = config.runner.memory_limit.value_or(UINT64_MAX);
    config.runner.memory_limit =
        std::min(limit, exec::less_or_zero(budget_, room.taken.empty() ? 0 : room.taken[exec::kHost]));
    config.runner.memory.is_modest = has_many_;
    if (has_many_) drop_missing_drafter(config);
    if (!room.reclaimable.empty() && (needs_more_room(config, limit, room.reclaimable) || room.is_full)) return nullptr;
    log::info("loading {}", quote(id));
    return std::make_unique<HostedModel>(config);
  }

  config::Catalog catalog_;
  bool has_many_;
  uint64_t most_bytes_;
  uint64_t budget_ = 0;
};

}  // namespace

std::function<std::vector<server::Offer>()> offers_from(const config::Config& flags) {
  return [offerer = std::make_shared<Offerer>(flags)] { return offerer->offers(); };
}

std::function<std::vector<server::Offer>()> permanent_offer(const config::Config& flags) {
  const auto first = std::make_shared<std::unique_ptr<server::Hosted>>(std::make_unique<HostedModel>(flags));
  server::Offer offer{.names = {(*first)->service().options.model_id}, .is_pinned = true, .is_permanent = true};
  offer.load =
      [first, flags = std::make_shared<config::Config>(flags)](const server::Room&) -> std::unique_ptr<server::Hosted> {
    if (*first) return std::move(*first);
    if (cluster_link() != nullptr) fail("its file was written to, and a cluster loads only once; start the job again");
    return std::make_unique<HostedModel>(*flags);
  };
  return [offer] { return std::vector{offer}; };
}

}  // namespace tandem::cli
