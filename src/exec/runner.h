#pragma once

#include <memory>
#include <optional>

#include "base/memory.h"
#include "exec/memory_plan.h"
#include "ops/device.h"

namespace tandem::exec {

struct RunnerOptions {
  MemoryWishes memory;
  std::optional<uint64_t> memory_limit;  ///< Plan as if no more than this were available.
  std::optional<size_t> batch_rows;      ///< Empty: what suits the model.
  std::optional<size_t> most_batch_rows;
  size_t logit_rows = 1;  ///< There is one for each sequence in any case.
  ops::KvTypes kv_types;
};

/// A program, planned and then loaded on a device.
class Runner {
 public:
  /// Plans, and logs the plan, before it loads.
  Runner(ops::Program program, std::unique_ptr<ops::Device> device, const RunnerOptions& options);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  const ops::Program& program() const { return program_; }
  const ops::Capacity& capacity() const { return capacity_; }
  const MemoryPlan& plan() const { return plan_; }
  const ops::Device& device() const { return *device_; }
  ops::Executor& executor() { return *executor_; }
  /// Room for the plan's checkpoints, one after another.
  std::byte* checkpoint_memory() { return checkpoints_.data(); }

 private:
  ops::Program program_;
  std::unique_ptr<ops::Device> device_;
  ops::Capacity capacity_;
  MemoryPlan plan_;
  Region checkpoints_;
  std::unique_ptr<ops::Executor> executor_;
};

}  // namespace tandem::exec
