#include "app/server/registry.h"

#include <algorithm>

#include "app/server/failure.h"
#include "base/log.h"
#include "base/text.h"

namespace tandem::server {
namespace {

constexpr std::chrono::milliseconds kLookInterval{100};
constexpr std::chrono::milliseconds kSweepInterval{500};

bool is_same(const Offer& one, const Offer& other) {
  return one.names.front() == other.names.front() && one.revision == other.revision;
}

void add_claim(Claim& sum, const Claim& claim) {
  sum.resize(std::max(sum.size(), claim.size()));
  for (size_t device = 0; device < claim.size(); ++device) sum[device] += claim[device];
}

std::string cause_of_current_exception() {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return "the server is short of memory";
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

/// It must be made and ended under the lock.
class Registry::Place {
 public:
  Place(Registry& registry, const Offer* wanted)
      : registry_(registry), waiter_(registry.queue_.insert(registry.queue_.end(), {wanted})) {}
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;
  ~Place() {
    if (waiter_->granted != nullptr) --waiter_->granted->holders;
    registry_.queue_.erase(waiter_);
    registry_.changed_.notify_all();
  }

  bool is_first() const { return waiter_ == registry_.queue_.begin(); }
  const Waiter* operator->() const { return &*waiter_; }

 private:
  Registry& registry_;
  std::list<Waiter>::iterator waiter_;
};

Registry::Registry(std::function<std::vector<Offer>()> offers, size_t most_loaded)
    : offers_(std::move(offers)), most_loaded_(most_loaded), sweeper_(&Registry::sweep, this) {}

Registry::~Registry() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  sweeper_.join();
}

std::vector<Offer> Registry::offers() {
  const Lock lock(offers_mutex_);
  return offers_();
}

Offer Registry::find(std::string_view name) {
  constexpr size_t kMostNamed = 20;
  constexpr size_t kLongestName = 256;
  const std::vector<Offer> all = offers();
  const auto by_id = std::ranges::find_if(all, [&](const Offer& offer) { return offer.names.front() == name; });
  if (by_id != all.end()) return *by_id;
  std::vector<std::string_view> listed;
  std::string list;
  const Offer* last_listed = nullptr;
  for (const Offer& offer : all) {
    if (offer.takes_any_name || std::ranges::count(offer.names, name) > 0) return offer;
    if (!offer.is_listed) continue;
    last_listed = &offer;
    listed.push_back(offer.names.front());
    if (listed.size() <= kMostNamed) list += (list.empty() ? "" : ", ") + quote(offer.names.front());
  }
  if (listed.empty()) throw Refusal(404, "there is no model yet; put a GGUF file or a config in the models' folder");
  if (listed.size() > kMostNamed) list += ", and more in /v1/models";
  if (name.empty() && listed.size() == 1) return *last_listed;
  if (name.empty()) throw Refusal(400, fmt::format("'model' is missing; name one of {}", list));
  const auto near = nearest_word(name.substr(0, kLongestName), listed);
  throw Refusal(404, fmt::format("there is no model {}; {}", quote(name),
                                 near ? fmt::format("did you mean {}?", quote(*near)) : "name one of " + list));
}

bool Registry::Resident::has_stale_files() const {
  return std::ranges::any_of(hosted->files(), [&](const auto& file) {
    return file->has_changed() || (!offer.is_permanent && file->is_replaced());
  });
}

/// The loaded model with the offer's id, of whatever revision.
Registry::Resident* Registry::resident_named(const Offer& offer) {
  const auto found =
      std::ranges::find(residents_, offer.names.front(), [](const Resident& r) { return r.offer.names.front(); });
  return found == residents_.end() ? nullptr : &*found;
}

/// The loaded model that may take the offer's requests.
Registry::Resident* Registry::resident_for(const Offer& offer) {
  Resident* found = resident_named(offer);
  return found != nullptr && is_same(found->offer, offer) && !found->is_leaving && !found->has_stale_files() ? found
                                                                                                             : nullptr;
}

Registry::Lease Registry::lease(Resident& resident, bool is_use) {
  ++resident.holders;
  return {&resident.hosted->service(), [this, &resident, is_use](const Service*) {
            const Lock lock(mutex_);
            --resident.holders;
            if (is_use) resident.since_use = {};
            changed_.notify_all();
          }};
}

void Registry::wait(Lock& lock, const std::function<bool()>& has_left) {
  if (has_left()) fail<engine::Unavailable>("the server is stopping");
  changed_.wait_for(lock, kLookInterval);
}

Registry::Lease Registry::acquire(const Offer& offer, const std::function<bool()>& has_left) {
  const auto refusal = [&](const std::string& cause) {
    return Refusal(500, fmt::format("the model {} cannot be loaded: {}", quote(offer.names.front()), cause));
  };
  if (!offer.fault.empty()) throw refusal(offer.fault);
  Lock lock(mutex_);
  const Place place(*this, &offer);
  while (place->fault.empty()) {
    if (Resident* resident = place->granted != nullptr ? place->granted : resident_for(offer))
      return lease(*resident, true);
    place.is_first() ? load(lock, offer, has_left) : wait(lock, has_left);
  }
  throw refusal(place->fault);
}

/// All who wait for the model get it at once, so that two which do not fit together take turns, and none starves.
void Registry::load(Lock& lock, const Offer& offer, const std::function<bool()>& has_left) {
  if (Resident* outdated = resident_named(offer)) evict(lock, *outdated, "its config or file has changed", has_left);
  Resident* loaded = nullptr;
  std::string fault;
  while (loaded == nullptr && fault.empty()) {
    try {
      if (std::unique_ptr<Hosted> hosted = try_to_load(lock, offer))
        loaded = &residents_.emplace_back(Resident{offer, std::move(hosted)});
    } catch (const std::exception&) {
      fault = cause_of_current_exception();
      log::error("{} cannot be loaded: {}", quote(offer.names.front()), fault);
    }
    if (loaded == nullptr && fault.empty())
      evict(lock, *least_needed(), fmt::format("{} needs the room", quote(offer.names.front())), has_left);
  }
  last_failed_ = fault.empty() ? std::nullopt : std::optional(offer);
  for (Waiter& waiter : queue_) {
    if (waiter.wanted == nullptr || waiter.granted != nullptr || !is_same(*waiter.wanted, offer)) continue;
    waiter.granted = loaded;
    waiter.fault = fault;
    if (loaded != nullptr) ++loaded->holders;
  }
}

/// Returns null only if there is a model to evict.
std::unique_ptr<Hosted> Registry::try_to_load(Lock& lock, const Offer& offer) {
  const bool can_evict = least_needed() != nullptr;
  if (residents_.size() >= most_loaded_ && !can_evict) fail("--models-max is {}, and so many are pinned", most_loaded_);
  Room room{.is_full = residents_.size() >= most_loaded_};
  for (const Resident& resident : residents_) {
    add_claim(room.taken, resident.hosted->claim());
    if (!resident.offer.is_pinned) add_claim(room.reclaimable, resident.hosted->claim());
  }
  lock.unlock();
  std::unique_ptr<Hosted> hosted;
  try {
    hosted = offer.load(room);
  } catch (const std::exception&) {
    lock.lock();
    throw;
  }
  lock.lock();
  TANDEM_CHECK(hosted != nullptr || can_evict);
  return hosted;
}

Registry::Resident* Registry::least_needed() {
  const auto need = [](const Resident& resident) {
    return std::tuple(resident.offer.is_pinned, resident.holders > 0, -resident.since_use.seconds());
  };
  const auto least = std::ranges::min_element(residents_, {}, need);
  return least == residents_.end() || least->offer.is_pinned ? nullptr : &*least;
}

void Registry::evict(Lock& lock, Resident& resident, std::string_view reason, const std::function<bool()>& has_left) {
  resident.is_leaving = true;
  try {
    while (resident.holders > 0) wait(lock, has_left);
  } catch (const std::exception&) {
    resident.is_leaving = false;
    throw;
  }
  lock.unlock();
  resident.hosted.reset();
  log::info("unloaded {}, since {}", quote(resident.offer.names.front()), reason);
  lock.lock();
  residents_.remove_if([&](const Resident& other) { return &other == &resident; });
}

Registry::Lease Registry::peek(const Offer& offer) {
  const Lock lock(mutex_);
  Resident* resident = resident_for(offer);
  return resident != nullptr ? lease(*resident, false) : nullptr;
}

Registry::Lease Registry::peek_latest() {
  const Lock lock(mutex_);
  const auto latest = std::ranges::min_element(residents_, {}, [](const Resident& resident) {
    return std::pair(resident.is_leaving, resident.since_use.seconds());
  });
  return latest != residents_.end() && !latest->is_leaving ? lease(*latest, false) : nullptr;
}

std::optional<Offer> Registry::last_failed() {
  const Lock lock(mutex_);
  return last_failed_;
}

void Registry::unload(const Offer& offer, const std::function<bool()>& has_left) {
  Lock lock(mutex_);
  const Place place(*this, nullptr);
  while (!place.is_first()) wait(lock, has_left);
  if (Resident* resident = resident_named(offer)) evict(lock, *resident, "a client asked for that", has_left);
}

void Registry::sweep() {
  Lock lock(mutex_);
  while (!changed_.wait_for(lock, kSweepInterval, [&] { return stopping_; })) {
    if (residents_.empty()) continue;
    lock.unlock();
    const std::vector<Offer> present = offers();
    lock.lock();
    const Place place(*this, nullptr);
    for (auto next = residents_.begin(); place.is_first() && next != residents_.end();) {
      Resident& resident = *next++;
      if (resident.holders > 0) continue;
      std::string_view reason;
      if (!resident.offer.is_pinned && resident.since_use.seconds() >= resident.offer.idle_seconds)
        reason = "it is idle";
      if (!resident.offer.is_permanent && !resident.hosted->service().engine.status().fault.empty())
        reason = "its device has failed";
      if (resident.has_stale_files() ||
          std::ranges::none_of(present, [&](const Offer& offer) { return is_same(offer, resident.offer); }))
        reason = "its config or file has changed";
      if (!reason.empty()) evict(lock, resident, reason, {});
    }
  }
}

}  // namespace tandem::server
