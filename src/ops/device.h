#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ops/batch.h"
#include "ops/kv_type.h"
#include "ops/program.h"

namespace tandem::ops {

/// The largest batch that an executor must take, and how it keeps KV.
struct Capacity {
  size_t rows = 0;
  size_t logit_rows = 0;
  KvTypes kv_types;
};

/// What a program costs on a device, in bytes.
struct Footprint {
  std::vector<uint64_t> matrices;  ///< For each of the program's matrices, if it is resident.
  uint64_t kv_page = 0;
  uint64_t scratch = 0;
  uint64_t state = 0;  ///< One sequence's recurrent state.
};

/// What the memory plan grants.
struct Allocation {
  size_t pages = 0;
  std::vector<bool> resident;  ///< For each matrix. The others are read from the file's mapping at every use.
  size_t state_slots = 1;
};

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

  /// The logits of the `index`th row that wanted them in the last batch.
  virtual std::span<const float> logits(size_t index) const = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  /// For logs: "CPU (avx2, 8 threads)".
  virtual std::string description() const = 0;
  /// Devices that give the same text here compute the same bits and lay them out alike.
  virtual std::string arithmetic() const = 0;
  virtual uint64_t available_bytes() const = 0;
  virtual Footprint footprint(const Program& program, const Capacity& capacity) const = 0;

  /// The device and the program must outlive the executor.
  virtual std::unique_ptr<Executor> load(const Program& program, const Capacity& capacity,
                                         const Allocation& allocation) = 0;
};

}  // namespace tandem::ops
