#pragma once

#include <optional>

#include "runtime/exec/runner.h"
#include "session/options.h"

/// Shares memory among the models of one server.
namespace tandem::session {

/// Bytes on the host, and then on each GPU.
using MemoryUse = std::vector<uint64_t>;

/// Adds what a loaded model's plan may take to `sum`.
void add_memory_use(MemoryUse& sum, const exec::Runner& runner);

struct MemoryBudget {
  uint64_t host_bytes = 0;  ///< For all models together.
  MemoryUse taken;          ///< By the models that are loaded.
  MemoryUse reclaimable;    ///< The part of `taken` that unloading could free.
};

/// Returns `options` with their memory limited to what the budget has left, or nothing if the model would run much
/// better after an eviction. Throws if the model would not load even after evictions, so that none is made in vain.
std::optional<Options> fit_to_budget(Options options, const MemoryBudget& budget);

}  // namespace tandem::session
