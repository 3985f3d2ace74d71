#pragma once

#include <algorithm>
#include <cstring>

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/sizes.h"

namespace tandem::simulator {

/// Memory that starts as NaNs, ends at a guard page, and can be closed so that touching it is a crash.
class Allocation {
 public:
  explicit Allocation(uint64_t bytes)
      : bytes_(bytes),
        pages_(round_up(bytes, page_bytes())),
        mapping_(static_cast<std::byte*>(
            mmap(nullptr, pages_ + page_bytes(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    TANDEM_CHECK(mapping_ != MAP_FAILED);
    set_open(true);
    // The rest of a large one stays untouched, so that tests of large offsets need little memory.
    std::memset(data(), 0xFF, std::min(bytes, 32 * kMiB));
  }

  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() { munmap(mapping_, pages_ + page_bytes()); }

  std::byte* data() const { return mapping_ + pages_ - round_up(bytes_, 256); }
  uint64_t bytes() const { return bytes_; }

  bool holds(const void* address) const {
    return std::less_equal<const void*>()(data(), address) && std::less<const void*>()(address, data() + bytes_);
  }
  void set_open(bool is_open) const {
    TANDEM_CHECK(mprotect(mapping_, pages_, is_open ? PROT_READ | PROT_WRITE : PROT_NONE) == 0);
  }

 private:
  static uint64_t page_bytes() { return static_cast<uint64_t>(sysconf(_SC_PAGESIZE)); }

  uint64_t bytes_, pages_;
  std::byte* mapping_;
};

}  // namespace tandem::simulator
