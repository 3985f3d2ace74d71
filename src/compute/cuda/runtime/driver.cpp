// The real runtime. CUDA's library is linked statically and looks for the driver when it is first called, so the same
// program starts where there is none.

#include <algorithm>
#include <array>

#include <cuda_runtime_api.h>

#include "base/text.h"
#include "compute/cuda/gpu.h"
#include "compute/cuda/kernels/table.h"

namespace tandem::cuda {
namespace {

class RealGpu final : public Gpu {
 public:
  explicit RealGpu(size_t ordinal) : ordinal_(static_cast<int>(ordinal)) {}
  RealGpu(const RealGpu&) = delete;
  RealGpu& operator=(const RealGpu&) = delete;

  // A device that has faulted fails these calls too, and its fault has been reported.
  ~RealGpu() override {
    cudaSetDevice(ordinal_);
    cudaDeviceSynchronize();
    for (cudaGraphExec_t graph : graphs_) cudaGraphExecDestroy(graph);
    for (const auto& [memory, address, bytes] : allocations_)
      memory == Memory::Device ? cudaFree(address) : cudaFreeHost(address);
    for (cudaEvent_t event : events_) {
      if (event != nullptr) cudaEventDestroy(event);
    }
    for (cudaStream_t stream : streams_) {
      if (stream != nullptr) cudaStreamDestroy(stream);
    }
  }

  /// Setting an attribute also loads the kernel, which would otherwise take memory at its first launch.
  void start() {
    select();
    for (cudaStream_t& stream : streams_)
      check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
    for (cudaEvent_t& event : events_) check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "make an event");
    for (const Kernel& kernel : all_kernels()) {
      const cudaError_t status = cudaFuncSetAttribute(kernel.entry, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                                      static_cast<int>(kernel.shared_bytes));
      if (status == cudaSuccess) continue;
      fail<ops::DeviceFault>(
          "CUDA{} cannot load this build's kernels: {}; build on this machine, update the driver, or use -dev none",
          ordinal_, cudaGetErrorString(status));
    }
  }

  uint64_t free_bytes() override {
    select();
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "report its memory");
    return free;
  }

  std::byte* allocate(Memory memory, uint64_t bytes, std::string_view purpose) override {
    if (bytes == 0) return nullptr;
    select();
    void* address = nullptr;
    const cudaError_t status = memory == Memory::Device ? cudaMalloc(&address, bytes) : cudaMallocHost(&address, bytes);
    if (status != cudaSuccess) {
      fail<ops::DeviceFault>(
          "CUDA{} refused {} of {} memory for {}: {}; close other programs that use it, or raise --fit-target",
          ordinal_, format_bytes(bytes), memory == Memory::Device ? "its" : "pinned", purpose,
          cudaGetErrorString(status));
    }
    allocations_.push_back({memory, address, bytes});
    return static_cast<std::byte*>(address);
  }

  void copy(Stream stream, void* to, const void* from, uint64_t bytes) override {
    if (bytes == 0) return;
    select();
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, of(stream)), "copy");
    if (!owns(to) || !owns(from)) wait(stream);  // CUDA does not promise to be done with pageable memory.
  }

  void launch(const Launch& launch, Grid grid) override {
    select();
    const Kernel& kernel = all_kernels()[launch.index()];
    void* arguments = const_cast<void*>(arguments_of(launch));
    check(cudaLaunchKernel(kernel.entry, dim3(grid.x, grid.y, grid.z), dim3(grid.threads), &arguments,
                           kernel.shared_bytes, of(Stream::Compute)),
          "launch ", kernel.name);
  }

  size_t capture(const std::function<void()>& work) override {
    select();
    check(cudaStreamBeginCapture(of(Stream::Compute), cudaStreamCaptureModeThreadLocal), "begin a graph");
    cudaGraph_t graph = nullptr;
    try {
      work();
    } catch (...) {
      if (cudaStreamEndCapture(of(Stream::Compute), &graph) == cudaSuccess) cudaGraphDestroy(graph);
      throw;
    }
    check(cudaStreamEndCapture(of(Stream::Compute), &graph), "end a graph");
    cudaGraphExec_t runnable = nullptr;
    const cudaError_t status = cudaGraphInstantiateWithFlags(&runnable, graph, 0);
    cudaGraphDestroy(graph);
    check(status, "prepare a graph");
    graphs_.push_back(runnable);
    check(cudaGraphUpload(runnable, of(Stream::Compute)), "upload a graph");
    return graphs_.size() - 1;
  }

  void replay(size_t graph) override {
    select();
    check(cudaGraphLaunch(graphs_[graph], of(Stream::Compute)), "launch a graph");
  }

  void record(Event event, Stream stream) override {
    select();
    check(cudaEventRecord(of(event), of(stream)), "record an event");
  }

  void hold_until(Stream stream, Event event) override {
    select();
    check(cudaStreamWaitEvent(of(stream), of(event), 0), "order its streams");
  }

  bool has_passed(Event event) override {
    const cudaError_t status = cudaEventQuery(of(event));
    if (status != cudaErrorNotReady) check(status, "finish its work");
    return status == cudaSuccess;
  }

  void wait(Event event) override { check(cudaEventSynchronize(of(event)), "finish its work"); }
  void wait(Stream stream) override { check(cudaStreamSynchronize(of(stream)), "finish its work"); }

 private:
  struct Owned {
    Memory memory;
    void* address;
    uint64_t bytes;
  };

  bool owns(const void* address) const {
    return std::ranges::any_of(allocations_, [&](const Owned& owned) {
      return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(owned.address) < owned.bytes;
    });
  }

  cudaStream_t of(Stream stream) const { return streams_[static_cast<size_t>(stream)]; }
  cudaEvent_t of(Event event) const { return events_[static_cast<size_t>(event)]; }

  /// The choice of device belongs to the calling thread, which may drive several.
  void select() const { check(cudaSetDevice(ordinal_), "start"); }

  void check(cudaError_t status, std::string_view action, std::string_view object = "") const {
    if (status == cudaSuccess) return;
    fail<ops::DeviceFault>(
        "CUDA{} could not {}{}: {} ({}); restart Tandem, and run `tandem doctor` if it happens again", ordinal_, action,
        object, cudaGetErrorString(status), cudaGetErrorName(status));
  }

  int ordinal_;
  std::array<cudaStream_t, kStreamCount> streams_{};
  std::array<cudaEvent_t, kEventCount> events_{};
  std::vector<Owned> allocations_;
  std::vector<cudaGraphExec_t> graphs_;
};

}  // namespace

std::string runtime_name() { return fmt::format("CUDA {}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10); }

Survey survey_gpus() {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) == cudaSuccess && driver == 0) return {.absence = "no NVIDIA driver is installed"};
  int count = 0;
  cudaError_t status = cudaGetDeviceCount(&count);
  Survey survey;
  for (int ordinal = 0; ordinal < count && status == cudaSuccess; ++ordinal) {
    cudaDeviceProp properties{};
    status = cudaGetDeviceProperties(&properties, ordinal);
    survey.gpus.push_back(
        {fmt::format("{}, sm_{}{}", properties.name, properties.major, properties.minor), properties.totalGlobalMem});
  }
  if (status == cudaSuccess && count > 0) return survey;
  return {.absence =
              fmt::format("CUDA says: {}", cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status))};
}

std::unique_ptr<Gpu> open_gpu(size_t ordinal) {
  auto gpu = std::make_unique<RealGpu>(ordinal);
  gpu->start();
  return gpu;
}

}  // namespace tandem::cuda
