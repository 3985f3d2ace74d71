#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "compute/ops/device.h"

namespace tandem::exec {

/// A plan does not fit.
class NoRoom : public Error {
 public:
  using Error::Error;
};

/// What a drafter takes of a device. It has a page of its own for each of the model's.
struct Reserve {
  uint64_t bytes = 0;
  uint64_t page_bytes = 0;
};

/// The host's memory, and the sizes that all devices share.
struct MemoryPlan {
  size_t context = 0;      ///< The most tokens that running sequences hold, and the most in one.
  size_t sequences = 0;    ///< How many run at once.
  size_t spare_pages = 0;  ///< Of the allocation's pages, those beyond the context, which only serve reuse.
  size_t checkpoints = 0;
  ops::Allocation allocation;
  uint64_t page_bytes = 0;   ///< On all devices together, as is the next.
  uint64_t state_bytes = 0;  ///< Of one sequence or checkpoint.
  uint64_t host_state_bytes = 0;
  uint64_t resident_bytes = 0;  ///< Weights kept in memory.
  uint64_t mapped_bytes = 0;    ///< Weights read from the file at each use.
  uint64_t kv_bytes = 0;        ///< For the context.
  uint64_t scratch_bytes = 0;
  uint64_t headroom_bytes = 0;  ///< For what is not itemised: the program, the vocabulary, requests in flight.
  uint64_t available_bytes = 0;
  Reserve drafter;  ///< Its pages are counted with the KV and the cache.

  uint64_t running_state_bytes() const { return sequences * host_state_bytes; }
  uint64_t cache_bytes() const { return spare_pages * (page_bytes + drafter.page_bytes) + checkpoints * state_bytes; }
  uint64_t planned_bytes() const {
    return resident_bytes + kv_bytes + running_state_bytes() + cache_bytes() + scratch_bytes + headroom_bytes +
           drafter.bytes;
  }

  /// Gives up what is beyond these sizes, which another rank cannot match.
  void limit(size_t most_sequences, size_t most_spare_pages, size_t most_checkpoints);

  /// One line for the log.
  std::string summary() const;
};

/// Memory for the reuse of prompts, beyond the context's.
struct CacheOptions {
  std::optional<uint64_t> bytes = 0;  ///< Empty: half of what is spare.
  std::optional<size_t> checkpoints;  ///< An upper limit.
  bool keeps_pages = true;            ///< Otherwise it is for checkpoints alone.
  bool uses_disk = false;
};

struct MemoryOptions {
  std::optional<size_t> context;  ///< Empty: the trained length, or less if that does not fit comfortably.
  size_t trained_context = 0;
  bool allow_mapping = true;
  size_t sequences = 1;
  CacheOptions cache;
  Reserve drafter;
  bool is_modest = false;  ///< Other models will want memory too, so sizes that are not given take little.
};

/// The longest context that a modest plan chooses, and the least that it settles for while there is memory.
inline constexpr size_t kModestContext = 32768;
inline constexpr size_t kLeastModestContext = 8192;

constexpr uint64_t less_or_zero(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }

/// Rounded down to a multiple of 256 where that leaves any.
size_t tokens_fitting(uint64_t bytes, uint64_t page_bytes);

/// What GPUs hold of each page and state, and the host's memory that they need.
struct GpuShare {
  uint64_t page_bytes = 0;
  uint64_t state_bytes = 0;
  uint64_t host_scratch = 0;
};

/// Decides what is allocated, before anything is. What cannot fit is an Error with the figures.
MemoryPlan plan_memory(const ops::Program& program, const ops::Footprint& footprint, const MemoryOptions& options,
                       uint64_t available_bytes, const GpuShare& gpus = {});

}  // namespace tandem::exec
