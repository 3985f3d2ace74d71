#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "base/os/processors.h"

namespace tandem {

/// Neighbouring threads of a pool that work on one NUMA node.
struct Team {
  size_t first_thread = 0;
  size_t threads = 0;
  std::optional<NumaNode> node;  ///< If empty, the operating system places the threads.
};

/// Divides threads among nodes in proportion to their cores. No team is empty, and without nodes there is a single
/// team.
std::vector<Team> form_teams(size_t threads, std::span<const NumaNode> nodes);

/// Persistent threads for short parallel loops, driven by one thread at a time.
///
/// Each thread takes tasks from the front of its own contiguous share, which keeps its memory reads in order, and
/// then from the back of the others', its own team's first. A loop ends when its tasks are done, not when every thread
/// has woken, so a descheduled thread does not delay it.
class ThreadPool {
 public:
  /// The calling thread counts as one of `threads`. With `nodes`, every thread is pinned to a NUMA node, the calling
  /// thread included.
  explicit ThreadPool(size_t threads, std::span<const NumaNode> nodes = {});
  ~ThreadPool();

  size_t size() const { return shares_.size(); }
  const std::vector<Team>& teams() const { return teams_; }
  /// The total wall time of the loops that have run on more than one thread.
  double shared_seconds() const { return shared_seconds_; }

  /// Calls `body(task, thread)` for every task below `tasks`, with `thread` below size(). If bodies throw, the first
  /// exception is rethrown when all have ended.
  template <class Body>
  void for_each(size_t tasks, const Body& body) {
    run(tasks, {&body, [](const void* erased, size_t task, size_t thread) {
                  (*static_cast<const Body*>(erased))(task, thread);
                }});
  }

  /// Calls `body(team, task, thread)` for every task below `tasks_of(team)`. If those counts are in proportion to the
  /// teams' sizes, each team does its own, and then helps the others.
  template <class Count, class Body>
  void for_each_by_team(const Count& tasks_of, const Body& body) {
    size_t total = 0;
    for (size_t team = 0; team < teams_.size(); ++team) total += team_tasks_[team] = tasks_of(team);
    for_each(total, [&](size_t task, size_t thread) {
      size_t team = 0;
      while (task >= team_tasks_[team]) task -= team_tasks_[team++];
      body(team, task, thread);
    });
  }

 private:
  static constexpr size_t kCacheLine = 64;

  struct Loop {
    const void* body = nullptr;
    void (*call)(const void*, size_t, size_t) = nullptr;
  };

  /// One thread's unclaimed tasks: the first index in the low 32 bits, and the end in the high 32.
  struct alignas(kCacheLine) Share {
    std::atomic<uint64_t> range{0};
  };

  void run(size_t tasks, Loop loop);
  void work(size_t thread, const Team& team);
  void drain(size_t thread, const Team& team);
  void stop();

  std::vector<Share> shares_;
  std::vector<Team> teams_;
  std::vector<size_t> team_tasks_;
  std::vector<std::thread> workers_;
  bool crowded_;
  double shared_seconds_ = 0;
  Loop loop_;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::atomic<bool> stopping_{false};
  alignas(kCacheLine) std::atomic<uint32_t> loops_started_{0};
  alignas(kCacheLine) std::atomic<uint32_t> unfinished_{0};
};

}  // namespace tandem
