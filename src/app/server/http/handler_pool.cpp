#include "app/server/http/handler_pool.h"

#include <system_error>
#include <utility>

namespace tandem::http {

HandlerPool::~HandlerPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

bool HandlerPool::try_start(Job job) {
  const std::lock_guard lock(mutex_);
  if (busy_ >= limit_) return false;
  if (busy_ == threads_.size()) {
    try {
      threads_.emplace_back([this] { serve(); });
    } catch (const std::system_error&) {
      return false;
    }
  }
  jobs_.push_back(std::move(job));
  ++busy_;
  changed_.notify_one();
  return true;
}

void HandlerPool::serve() {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    const Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();

    job.work();
    lock.lock();
    --busy_;
    lock.unlock();
    job.afterwards();
  }
}

}  // namespace tandem::http
