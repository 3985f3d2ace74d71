#include "base/os/windows/read_handles.h"

#include <mutex>
#include <unordered_map>
#include <vector>

#include "base/os/file_calls.h"

namespace tandem::win {
namespace {

struct Pool {
  std::vector<HANDLE> idle;  ///< The file's own handle may be here several times, in place of those it could not get.
  std::vector<Handle> reopened;
};

struct Pools {
  std::mutex mutex;
  std::unordered_map<int, Pool> by_file;
};

/// Never destroyed, since a static may hold a file.
Pools& pools() {
  static auto& all = *new Pools;
  return all;
}

/// Null unless it is the same file: Wine reopens by name, which may have gone to another.
Handle reopen(int file) {
  Handle handle = own(ReOpenFile(handle_of(file), GENERIC_READ, kShareAll, 0));
  if (!handle) return nullptr;
  const std::optional<os::FileStatus> first = os::status_of(file), second = os::status_of(HandleToLong(handle.get()));
  return first && second && first->identity == second->identity ? std::move(handle) : nullptr;
}

}  // namespace

ReadHandle::ReadHandle(int file) : file_(file), handle_(handle_of(file)) {
  std::unique_lock lock(pools().mutex);
  const auto [entry, is_first] = pools().by_file.try_emplace(file);
  Pool& pool = entry->second;
  if (!pool.idle.empty()) {
    handle_ = pool.idle.back();
    pool.idle.pop_back();
  } else if (!is_first) {
    lock.unlock();
    if (Handle another = reopen(file)) {
      lock.lock();
      handle_ = pool.reopened.emplace_back(std::move(another)).get();
    }
  }
}

ReadHandle::~ReadHandle() {
  const std::lock_guard lock(pools().mutex);
  pools().by_file[file_].idle.push_back(handle_);
}

void ReadHandle::close_all(int file) {
  std::unique_lock lock(pools().mutex);
  const auto pool = pools().by_file.extract(file);
  lock.unlock();  // Closing can wait for a virus scanner.
}

}  // namespace tandem::win
