#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace tandem::http {

/// Gives each job a thread to itself. Threads are started on demand and reused; no job waits for another.
class HandlerPool {
 public:
  /// Neither function of a job may throw.
  struct Job {
    std::function<void()> work;
    /// Runs once the thread counts as free, so that a job which it starts finds a thread.
    std::function<void()> afterwards;
  };

  explicit HandlerPool(size_t limit) : limit_(limit) {}
  /// Waits for running jobs.
  ~HandlerPool();

  /// Returns false if `limit` jobs are running, or the system cannot start a thread.
  bool try_start(Job job);

 private:
  void serve();

  size_t limit_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
  std::vector<std::thread> threads_;
  size_t busy_ = 0;
  bool stopping_ = false;
};

}  // namespace tandem::http
