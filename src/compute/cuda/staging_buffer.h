#pragma once

#include <span>
#include <vector>

#include "base/sizes.h"
#include "compute/cuda/gpu.h"

namespace tandem::cuda {

/// Copies to and from the device through pinned memory, on Stream::Compute, so that sending does not wait for the
/// device.
class StagingBuffer {
 public:
  static constexpr uint64_t kBytes = 8 * kMiB;

  explicit StagingBuffer(Gpu& gpu) : gpu_(gpu), memory_(gpu.allocate(Memory::Pinned, kBytes, "transfers")) {}

  template <class T>
  void send(T* to, std::span<const T> values) {
    send_bytes(reinterpret_cast<std::byte*>(to), std::as_bytes(values));
  }

  /// Queues a copy from the device. `to` is filled by the next wait() at the latest.
  void request(std::span<float> to, const float* from);

  /// Waits for the stream, and delivers what was requested.
  void wait();

 private:
  struct Delivery {
    std::span<std::byte> to;
    const std::byte* from;
  };

  void send_bytes(std::byte* to, std::span<const std::byte> bytes);
  /// Takes up to `bytes` of the pinned memory, after a wait() if none is left.
  std::span<std::byte> reserve(size_t bytes);

  Gpu& gpu_;
  std::byte* memory_;
  uint64_t used_ = 0;
  std::vector<Delivery> deliveries_;
};

}  // namespace tandem::cuda
