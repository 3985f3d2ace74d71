#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

#include "base/os/file.h"

namespace tandem {

/// A file that appears under its name only when complete. Until commit() it is PATH.part, locked against other
/// processes. Every failure is an Error that names the file.
class OutputFile {
 public:
  enum class Partial {
    Discard,  ///< Start empty, and remove PATH.part unless it is committed.
    Resume,   ///< Continue what an earlier attempt left in PATH.part, and leave it for the next one.
  };

  /// Makes missing folders. Waits while another process is writing the same path.
  explicit OutputFile(std::filesystem::path path, Partial partial = Partial::Discard);
  ~OutputFile();

  const std::filesystem::path& partial_path() const { return partial_path_; }
  uint64_t size() const { return size_; }

  /// Fails early, with both figures, if the disk cannot hold the file at `final_size`.
  void require_space(uint64_t final_size) const;
  void append(std::span<const std::byte> bytes);
  void clear();

  /// Flushes to the disk and renames into place.
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_path_;
  Partial partial_;
  Descriptor descriptor_;
  uint64_t size_ = 0;
  bool committed_ = false;
};

}  // namespace tandem
