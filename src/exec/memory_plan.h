#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ops/device.h"

namespace tandem::exec {

struct MemoryPlan {
  size_t context = 0;  ///< Tokens in the KV pool, and the most in one sequence.
  ops::Allocation allocation;
  uint64_t resident_bytes = 0;  ///< Weights kept in memory.
  uint64_t mapped_bytes = 0;    ///< Weights read from the file at each use.
  uint64_t kv_bytes = 0;
  uint64_t scratch_bytes = 0;
  uint64_t available_bytes = 0;

  uint64_t planned_bytes() const { return resident_bytes + kv_bytes + scratch_bytes; }

  /// One line for the log.
  std::string summary() const;
};

struct MemoryWishes {
  std::optional<size_t> context;  ///< Empty: the trained length, or less if that does not fit comfortably.
  size_t trained_context = 0;
  bool allow_mapping = true;
};

/// Decides what is allocated, before anything is. What cannot fit is an Error with the figures.
MemoryPlan plan_memory(const ops::Program& program, const ops::Footprint& footprint, const MemoryWishes& wishes,
                       uint64_t available_bytes);

}  // namespace tandem::exec
