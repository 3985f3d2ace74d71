#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/file.h"
#include "base/sizes.h"

namespace tandem::formats {

/// The limit on a header's size, several times the largest real one. It bounds the memory that a count in the file can
/// claim, and a count that exceeds it is reported as damage and not as a short download.
inline constexpr uint64_t kLargestHeader = 128 * kMiB;

/// Throws the Error "PATH is damaged: PROBLEM; remedy".
[[noreturn]] void fail_damaged(const InputFile& file, std::string_view problem);

/// Like format_bytes(), with the exact count: "17 bytes", "1.5 MiB (1572864 bytes)".
std::string format_exact_bytes(uint64_t bytes);

/// Reads a GGUF header from front to back, through a buffer. Running past the file's end is an Error.
class HeaderReader {
 public:
  explicit HeaderReader(const InputFile& file) : file_(file) {}

  const InputFile& file() const { return file_; }
  uint64_t position() const { return position_; }

  /// Throws unless `count` items of at least `item_bytes` each can follow. `items` names them in the message.
  void expect(uint64_t count, uint64_t item_bytes, std::string_view items) const;

  void read(std::span<std::byte> out);
  std::string read_string(uint64_t longest = kLargestHeader);

  template <class Number>
  Number read_number() {
    Number number{};
    read(std::as_writable_bytes(std::span(&number, 1)));
    return number;
  }

 private:
  const InputFile& file_;
  uint64_t position_ = 0;
  std::vector<std::byte> buffer_;
  std::span<const std::byte> unread_;
};

}  // namespace tandem::formats
