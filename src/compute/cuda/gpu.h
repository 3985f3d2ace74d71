#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "compute/cuda/launches.h"
#include "compute/ops/device.h"

namespace tandem::cuda {

enum class Stream { Compute, Upload, Aside };
enum class Event { EvenUpload, OddUpload, Computed };
enum class Memory { Device, Pinned };

inline constexpr size_t kStreamCount = 3;
inline constexpr size_t kEventCount = 3;

/// All that host code asks of CUDA. It owns what it allocates and captures, and every failure is a DeviceFault that
/// names the GPU and the cause. Only Stream::Aside may be used from a second thread.
class Gpu {
 public:
  virtual ~Gpu() = default;

  virtual uint64_t free_bytes() = 0;
  /// Aligned to 256 bytes, and not cleared.
  virtual std::byte* allocate(Memory memory, uint64_t bytes, std::string_view purpose) = 0;

  /// Host memory that is pinned must be left alone until the stream has got past the copy. Any other is done with when
  /// this returns.
  virtual void copy(Stream stream, void* to, const void* from, uint64_t bytes) = 0;
  /// On Stream::Compute.
  virtual void launch(const Launch& launch, Grid grid) = 0;

  /// Records the launches of `work`, and does not run them.
  virtual size_t capture(const std::function<void()>& work) = 0;
  virtual void replay(size_t graph) = 0;

  virtual void record(Event event, Stream stream) = 0;
  /// These three concern the event's latest record(). One with none has passed.
  virtual void hold_until(Stream stream, Event event) = 0;
  virtual bool has_passed(Event event) = 0;
  virtual void wait(Event event) = 0;
  virtual void wait(Stream stream) = 0;
};

struct GpuInfo {
  std::string name;
  uint64_t total_bytes = 0;
};

struct Survey {
  std::vector<GpuInfo> gpus;
  std::string absence;  ///< Why there is none.
};

// Each runtime defines these: the real one, that of builds without CUDA, and the tests' simulator.
/// For --version. Empty if there is no back end.
std::string runtime_name();
Survey survey_gpus();
std::unique_ptr<Gpu> open_gpu(size_t ordinal);

}  // namespace tandem::cuda
