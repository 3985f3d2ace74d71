#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "compute/ops/batch.h"
#include "compute/ops/kv_type.h"
#include "compute/ops/program.h"

namespace tandem::ops {

/// A device has failed, through no fault of the request.
class DeviceFault : public Error {
 public:
  using Error::Error;
};

/// The largest batch that an executor must take, and how it keeps KV.
struct Capacity {
  size_t rows = 0;
  size_t logit_rows = 0;
  KvTypes kv_types;
  size_t draft_rows = 0;
};

/// What a program costs on a device, in bytes.
struct Footprint {
  std::vector<uint64_t> matrices;  ///< For each of the program's matrices, if it is resident.
  uint64_t kv_page = 0;
  uint64_t scratch = 0;
  uint64_t state = 0;  ///< One sequence's recurrent state.

  // For a GPU.
  uint64_t constants = 0;  ///< Norms, biases and tables.
  uint64_t embeddings = 0;
  uint64_t expert_slot = 0;   ///< Holds one borrowed expert.
  uint64_t page_entry = 0;    ///< For each page, in each sequence's table.
  uint64_t host_scratch = 0;  ///< Pinned memory, without that for uploads of experts.
};

/// What the memory plan grants.
struct Allocation {
  size_t pages = 0;
  std::vector<bool> resident;  ///< For each matrix. The others are read from the file's mapping at every use.
  size_t state_slots = 1;
  size_t expert_slots = 0;
  size_t experts_in_upload = 0;  ///< The host pins memory for two uploads of this many.
};

/// Checks that a batch keeps to what was planned. `places` are from place_rows().
void check_batch(const Batch& batch, std::span<const RowPlace> places, const Program& program, const Capacity& capacity,
                 const Allocation& allocation);

/// Copies between host memory and what a device keeps of sequences. The bytes are in the device's own layout.
class SequenceMemory {
 public:
  virtual ~SequenceMemory() = default;

  /// May be called from another thread, for a page that nothing is writing.
  virtual void read_page(PageId page, std::span<std::byte> out) const = 0;
  virtual void write_page(PageId page, std::span<const std::byte> bytes) = 0;
  virtual void write_state(size_t slot, std::span<const std::byte> snapshot) = 0;
};

/// A program loaded on a device. It allocates nothing after it is made.
class Executor : public SequenceMemory {
 public:
  /// Asks `abandon` between steps, and returns false if it said so. The batch's KV slots, states and snapshots are then
  /// undefined.
  virtual bool run(const Batch& batch, const std::function<bool()>& abandon = {}) = 0;

  /// Makes a path from the root of one of the last batch's tentative spans its sequence's continuation, as if it had
  /// been a chain. The path is counted within the span, and the span's snapshots along the path. The logits stay.
  virtual void keep(const Span& span, Path path) = 0;

  /// The logits of the `index`th row that wanted them in the last batch.
  virtual std::span<const float> logits(size_t index) const = 0;
};

/// A buffer's first rows in host memory, with no gaps.
struct HostRows {
  BufferId buffer;
  std::span<float> values;
};

/// One device's part of a program. Its work may be queued, and is complete after read() or finish().
class Part : public Executor {
 public:
  /// For a program of one segment.
  bool run(const Batch& batch, const std::function<bool()>& abandon = {}) final {
    begin(batch);
    const bool is_whole = run_segment(0, abandon);
    finish();
    return is_whole;
  }

  /// The batch must last until finish().
  virtual void begin(const Batch& batch) = 0;
  virtual bool run_segment(size_t index, const std::function<bool()>& abandon) = 0;
  virtual void finish() = 0;

  virtual void read(std::span<const HostRows> destinations) = 0;
  /// The source may be reused as soon as this returns.
  virtual void write(const HostRows& source) = 0;
};

/// What the host's part also offers.
class ExpertOffloadHost {
 public:
  virtual ~ExpertOffloadHost() = default;

  /// Writes each expert's gate, up and down matrices as panels, one after another, with `stride` from one expert to the
  /// next.
  virtual void copy_experts(const Experts& step, std::span<const uint32_t> experts, std::byte* out,
                            uint64_t stride) = 0;
};

/// What a GPU's part also offers. In the choices for borrowed matrices, a slot stands in place of an expert.
class ExpertOffloadGpu {
 public:
  virtual ~ExpertOffloadGpu() = default;

  /// Host memory for the next upload. It waits until the upload before the last has arrived.
  virtual std::byte* staging() = 0;
  /// Starts to copy `count` experts from there. The copy runs beside any work that was queued since the last upload, so
  /// that work must not use these slots, unless it is complete.
  virtual void upload(size_t first_slot, size_t count) = 0;
  /// How many of the uploads so far have arrived.
  virtual uint64_t arrived_uploads() = 0;
  /// Makes later work wait for all uploads so far.
  virtual void await_uploads() = 0;

  /// Like Part::write(), but adds to the buffer.
  virtual void add(const HostRows& source) = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  /// As flags spell it: "CPU", "CUDA0".
  virtual std::string name() const = 0;
  /// For logs: "CPU (avx2, 8 threads)".
  virtual std::string description() const = 0;
  /// Devices that give the same text here compute the same bits and lay them out alike.
  virtual std::string arithmetic() const = 0;
  /// Why it cannot run the program's attention or recurrence, if it cannot.
  virtual std::string why_mixers_unsupported(const Program& /*program*/) const { return ""; }
  virtual uint64_t available_bytes() const = 0;
  virtual Footprint footprint(const Program& program, const Capacity& capacity) const = 0;

  /// The device and the program must outlive the part.
  virtual std::unique_ptr<Part> load(const Program& program, const Capacity& capacity,
                                     const Allocation& allocation) = 0;
};

}  // namespace tandem::ops
