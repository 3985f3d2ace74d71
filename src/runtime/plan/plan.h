#pragma once

#include <optional>

#include "runtime/plan/gpu_fit.h"
#include "runtime/plan/memory_plan.h"

namespace tandem::exec {

struct RunnerOptions {
  MemoryOptions memory;
  std::optional<uint64_t> memory_limit;    ///< Plan as if the host had no more than this available.
  std::optional<uint64_t> assumed_memory;  ///< Or as if it had exactly this.
  std::optional<size_t> batch_rows;        ///< Empty: what suits the model.
  std::optional<size_t> most_batch_rows;
  size_t logit_rows = 1;              ///< There is one for each sequence in any case.
  size_t draft_rows = 0;              ///< Guesses in one step, which need logits too.
  std::map<size_t, Reserve> drafter;  ///< By device.
  uint64_t other_scratch = 0;         ///< What the caller will take of the host's memory.
  ops::KvTypes kv_types;
  placement::Options placement;
  size_t rows_to_stream = 16;  ///< From this many, uploading an expert takes less time than running it on the host.
};

/// The host, and then each GPU.
using Devices = std::vector<std::shared_ptr<ops::Device>>;

/// Where everything will be, and how large.
struct Plan {
  ops::Capacity capacity;
  Partition partition;
  MemoryPlan host;
  std::vector<GpuPlan> gpus;
  size_t rows_to_stream = 0;

  bool uses(size_t device) const { return !partition.parts[device].steps.empty(); }
};

ops::Capacity choose_capacity(const ops::Program& program, const RunnerOptions& options);
uint64_t hidden_bytes(const ops::Program& program, const ops::Capacity& capacity);

/// Allocates nothing and reads no weights. It logs where it departs from the options, and what cannot fit is an Error.
Plan make_plan(const ops::Program& program, const Devices& devices, RunnerOptions options);

}  // namespace tandem::exec
