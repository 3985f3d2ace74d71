#include "compute/cuda/staging_buffer.h"

#include <algorithm>

namespace tandem::cuda {

std::span<std::byte> StagingBuffer::reserve(size_t bytes) {
  if (used_ == kBytes) wait();
  const std::span room(memory_ + used_, std::min(bytes, kBytes - used_));
  used_ += round_up(room.size(), 64);
  return room;
}

void StagingBuffer::send_bytes(std::byte* to, std::span<const std::byte> bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const std::span<std::byte> room = reserve(bytes.size() - done);
    std::copy_n(&bytes[done], room.size(), room.data());
    gpu_.copy(Stream::Compute, to + done, room.data(), room.size());
    done += room.size();
  }
}

void StagingBuffer::request(std::span<float> to, const float* from) {
  const std::span<std::byte> bytes = std::as_writable_bytes(to);
  for (size_t done = 0; done < bytes.size();) {
    const std::span<std::byte> room = reserve(bytes.size() - done);
    gpu_.copy(Stream::Compute, room.data(), reinterpret_cast<const std::byte*>(from) + done, room.size());
    deliveries_.push_back({bytes.subspan(done, room.size()), room.data()});
    done += room.size();
  }
}

void StagingBuffer::wait() {
  gpu_.wait(Stream::Compute);
  for (const auto& [to, from] : deliveries_) std::copy_n(from, to.size(), to.data());
  deliveries_.clear();
  used_ = 0;
}

}  // namespace tandem::cuda
