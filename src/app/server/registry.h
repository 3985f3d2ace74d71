#pragma once

#include <cmath>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "app/server/service.h"

namespace tandem::server {

/// Bytes on the host, and then on each GPU.
using Claim = std::vector<uint64_t>;

/// A loaded model.
class Hosted {
 public:
  virtual ~Hosted() = default;

  virtual const Service& service() const = 0;
  virtual Claim claim() const = 0;
  /// Every shard of the model and of its draft model.
  virtual const std::vector<std::shared_ptr<const InputFile>>& files() const = 0;
};

struct Room {
  Claim taken;           ///< By the models that are loaded.
  Claim reclaimable;     ///< Of that, what unloading could free.
  bool is_full = false;  ///< No further model may be loaded, whatever its size.
};

/// A model that can be asked for.
struct Offer {
  std::vector<std::string> names;  ///< The first is its id.
  std::string revision;            ///< A loaded model is replaced when this changes.
  std::string fault;               ///< Why it cannot be loaded, if that is known.
  bool is_listed = true;
  bool is_pinned = false;
  bool takes_any_name = false;
  /// A server's only model, always loaded. It is loaded again only when the files that it has open were written to.
  bool is_permanent = false;
  double idle_seconds = HUGE_VAL;
  /// Returns null if the room is full, or if it would do much better with what is reclaimable. A fault is an Error even
  /// then.
  std::function<std::unique_ptr<Hosted>(const Room&)> load;
};

/// Loads models as they are asked for, one at a time and in the order of asking. A model is unloaded only while nobody
/// holds it.
class Registry {
 public:
  using Lease = std::shared_ptr<const Service>;

  /// `offers` is called often, by one thread at a time.
  Registry(std::function<std::vector<Offer>()> offers, size_t most_loaded);
  /// No lease may be left.
  ~Registry();

  std::vector<Offer> offers();
  /// A Refusal if there is none. An empty name stands for the only model.
  Offer find(std::string_view name);

  /// Waits for the model, unless the caller `has_left`. A model that cannot be loaded is a Refusal with the cause.
  Lease acquire(const Offer& offer, const std::function<bool()>& has_left);
  /// For looking at a model, which does not count as using it. Null if it is not loaded.
  Lease peek(const Offer& offer);
  /// The same, for the one that was used last.
  Lease peek_latest();
  /// The model whose load failed, if no other has been loaded since.
  std::optional<Offer> last_failed();
  /// Returns once its requests have ended and its memory is free.
  void unload(const Offer& offer, const std::function<bool()>& has_left);

 private:
  struct Resident {
    Offer offer;
    std::unique_ptr<Hosted> hosted;
    size_t holders = 0;
    Stopwatch since_use;
    bool is_leaving = false;  ///< It takes no more requests.

    bool has_stale_files() const;
  };

  /// Its place in the queue is the right to load and unload.
  struct Waiter {
    const Offer* wanted = nullptr;
    Resident* granted = nullptr;
    std::string fault;
  };

  class Place;
  using Lock = std::unique_lock<std::mutex>;

  Resident* resident_named(const Offer& offer);
  Resident* resident_for(const Offer& offer);
  Lease lease(Resident& resident, bool is_use);
  void wait(Lock& lock, const std::function<bool()>& has_left);
  void load(Lock& lock, const Offer& offer, const std::function<bool()>& has_left);
  std::unique_ptr<Hosted> try_to_load(Lock& lock, const Offer& offer);
  Resident* least_needed();
  void evict(Lock& lock, Resident& resident, std::string_view reason, const std::function<bool()>& has_left);
  void sweep();

  std::mutex offers_mutex_;
  std::function<std::vector<Offer>()> offers_;
  size_t most_loaded_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Resident> residents_;
  std::list<Waiter> queue_;
  std::optional<Offer> last_failed_;
  bool stopping_ = false;
  std::thread sweeper_;
};

}  // namespace tandem::server
