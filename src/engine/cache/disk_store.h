#pragma once

#include <atomic>
#include <filesystem>
#include <span>
#include <string>

#include "base/os/private_files.h"
#include "engine/cache/disk_entry.h"

namespace tandem::disk {

/// When an entry was last wanted. It is kept as the file's time of modification.
using Stamp = std::filesystem::file_time_type;

/// The entries of one model and its settings.
struct Namespace {
  std::string folder;
  Key root{};  ///< The key of the empty sequence.
};

/// A folder of entries, within a size, that several processes may share. After its construction no failure is an Error:
/// an entry is then missing, and the log has a warning. One thread at a time may write, and any may read.
class Store {
 public:
  Store(const std::filesystem::path& folder, uint64_t limit_bytes);

  const std::filesystem::path& root() const { return root_; }
  uint64_t limit_bytes() const { return limit_bytes_; }
  /// As of this process's last write.
  uint64_t used_bytes() const { return used_bytes_; }

  bool has(const Namespace& space, const Entry& entry) const;
  /// A damaged entry is removed.
  bool read(const Namespace& space, const Entry& entry, std::span<std::byte> contents);
  /// Returns false if the entry is missing.
  bool refresh(const Namespace& space, const Entry& entry, Stamp stamp) const;
  /// Makes room by removing the entries with the oldest stamps, and among those the furthest into their sequences.
  /// Returns false if the disk failed.
  bool write(const Namespace& space, const Entry& entry, std::span<const std::byte> contents, Stamp stamp);

 private:
  struct Rank {
    Stamp stamp;
    uint64_t position = 0;

    bool operator<(const Rank& other) const {
      return std::tie(stamp, other.position) < std::tie(other.stamp, position);
    }
  };

  std::filesystem::path path_of(const Namespace& space, const Entry& entry) const;
  LockedCounter lock_usage() const;
  template <class Visit>
  void for_each_entry(const Visit& visit) const;
  uint64_t shrink_to(uint64_t bytes);

  std::filesystem::path root_;
  uint64_t limit_bytes_;
  std::atomic<uint64_t> used_bytes_ = 0;
  Rank last_removed_;
  std::optional<std::chrono::steady_clock::time_point> warned_at_;
};

}  // namespace tandem::disk
