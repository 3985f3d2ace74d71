#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "base/os/memory.h"
#include "engine/cache/disk_store.h"

namespace tandem::disk {

/// Writes entries to a store on its own thread. Each is copied when its turn comes, so a slow disk costs no memory.
class Writer {
 public:
  /// A page or a checkpoint in memory, by its number.
  using Source = std::pair<Kind, size_t>;
  /// Copies a source to the buffer, and returns the part that it filled. It is called on the writer's thread.
  using Copy = std::function<std::span<const std::byte>(Source, std::byte* buffer)>;

  struct Job {
    Entry entry;
    size_t number = 0;
    Stamp stamp;
    bool replace = false;  ///< If false, an existing file only gets the new stamp.
  };

  Writer(Store& store, Namespace space, uint64_t largest_entry, Copy copy);
  /// Writes the rest of the queue, unless the disk fails.
  ~Writer();

  /// Queues a job. Its source must not change until withdraw() has been called for it.
  void add(const Job& job);
  /// Queues the removal of an entry, which comes before any write.
  void remove(const Entry& entry);
  /// Waits until a queued source has been copied, moving it to the front. At the deadline its job is dropped.
  void withdraw(Source source, std::chrono::steady_clock::time_point deadline);

 private:
  void work();

  Store& store_;
  Namespace space_;
  Region buffer_;
  Copy copy_;
  std::mutex mutex_;
  std::condition_variable added_, taken_;
  std::list<Job> queue_;
  std::map<Source, std::list<Job>::iterator> queued_;
  std::vector<Entry> removals_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace tandem::disk
