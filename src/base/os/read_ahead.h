#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace tandem {

/// Has the system read parts of an open file into its cache, without waiting for them. It is a hint, and never fails.
class ReadAhead {
 public:
  explicit ReadAhead(int descriptor);

  /// Requests `bytes` at each offset. Any thread may call it.
  void request(std::span<const uint64_t> offsets, uint64_t bytes) const;

 private:
  int descriptor_;
  std::shared_ptr<std::byte> view_;  ///< Windows reads ahead only for a view. Nothing touches it, so it takes no RAM.
};

}  // namespace tandem
