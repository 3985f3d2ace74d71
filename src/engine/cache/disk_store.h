#pragma once

#include <atomic>
#include <filesystem>
#include <span>
#include <string>

#include "base/os/private_files.h"
#include "engine/cache/disk_entry.h"

namespace tandem::disk {

/// When an entry was last wanted. It is stored as the file's modification time.
using Stamp = std::filesystem::file_time_type;

/// The part of a store for one model and its settings. The clients' cache namespaces lie within it.
struct Namespace {
  std::string folder;
  Sha256 root{};  ///< The key of the empty sequence.
};

/// A size-limited folder of entries, which several processes may share. Only the constructor throws: a later failure
/// leaves an entry missing and logs a warning. One thread at a time may write, and any may read.
class Store {
 public:
  Store(const std::filesystem::path& folder, uint64_t limit_bytes);

  const std::filesystem::path& root() const { return root_; }
  uint64_t limit_bytes() const { return limit_bytes_; }
  /// The store's size as of this process's last write.
  uint64_t used_bytes() const { return used_bytes_; }

  bool has(const Namespace& space, const Entry& entry) const;
  /// Returns false if the entry is missing or damaged, and removes a damaged one.
  bool read(const Namespace& space, const Entry& entry, std::span<std::byte> contents);
  /// Raises an entry's stamp to at least `stamp`. Returns false if the entry is missing.
  bool refresh(const Namespace& space, const Entry& entry, Stamp stamp) const;
  /// Writes an entry, and returns false if the disk failed. To make room it removes the entries with the oldest stamps,
  /// and among equals those furthest into their sequences.
  bool write(const Namespace& space, const Entry& entry, std::span<const std::byte> contents, Stamp stamp);
  /// Removes an entry, if it is there.
  void remove(const Namespace& space, const Entry& entry);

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
