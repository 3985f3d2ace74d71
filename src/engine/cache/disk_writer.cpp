#include "engine/cache/disk_writer.h"

#include <algorithm>
#include <utility>

#include "compute/ops/device.h"

namespace tandem::disk {

Writer::Writer(Store& store, Namespace space, uint64_t largest_entry, Copy copy)
    : store_(store),
      space_(std::move(space)),
      buffer_(largest_entry, "the disk cache's buffer"),
      copy_(std::move(copy)),
      thread_(&Writer::work, this) {}

Writer::~Writer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  added_.notify_one();
  thread_.join();
}

void Writer::add(const Job& job) {
  const std::lock_guard lock(mutex_);
  const auto [queued, is_new] = queued_.try_emplace({job.entry.kind, job.number});
  if (is_new) queued->second = queue_.insert(queue_.end(), job);
  queued->second->stamp = std::max(queued->second->stamp, job.stamp);
  queued->second->replace |= job.replace;
  added_.notify_one();
}

void Writer::remove(const Entry& entry) {
  const std::lock_guard lock(mutex_);
  removals_.push_back(entry);
  added_.notify_one();
}

void Writer::withdraw(Source source, std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  const auto queued = queued_.find(source);
  if (queued == queued_.end()) return;
  queue_.splice(queue_.begin(), queue_, queued->second);
  if (taken_.wait_until(lock, deadline, [&] { return !queued_.contains(source); })) return;
  queue_.erase(queued->second);
  queued_.erase(queued);
}

void Writer::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    added_.wait(lock, [&] { return stopping_ || !queue_.empty() || !removals_.empty(); });
    if (const std::vector<Entry> removals = std::exchange(removals_, {}); !removals.empty()) {
      lock.unlock();
      for (const Entry& entry : removals) store_.remove(space_, entry);
      lock.lock();
      continue;
    }
    if (queue_.empty()) return;
    const Job job = queue_.front();
    const Source source{job.entry.kind, job.number};
    queue_.pop_front();
    queued_.erase(source);
    taken_.notify_one();
    if (!job.replace && store_.refresh(space_, job.entry, job.stamp)) continue;
    std::span<const std::byte> contents;
    try {
      contents = copy_(source, buffer_.data());  // Under the lock, so withdraw() waits for the copy.
    } catch (const ops::DeviceFault&) {
      continue;  // The engine reports the fault to the running requests.
    }
    lock.unlock();
    const bool written = store_.write(space_, job.entry, contents, job.stamp);
    lock.lock();
    if (!written && stopping_) return;
  }
}

}  // namespace tandem::disk
