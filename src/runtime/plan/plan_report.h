#pragma once

#include "runtime/plan/plan.h"

namespace tandem::exec {

/// One device's share of a plan, in bytes.
struct DeviceReport {
  std::string name;
  uint64_t weights = 0, mapped = 0, kv = 0, state = 0, scratch = 0, prompt_cache = 0, expert_cache = 0, drafter = 0;
  uint64_t planned = 0, available = 0;
  uint64_t read_per_token = 0;  ///< Of weights, while decoding, if no expert is found in a cache.
};

/// The host's, and then the GPUs'.
std::vector<DeviceReport> report_devices(const Plan& plan, const Devices& devices);

/// The plan in words, a line for each entry.
std::vector<std::string> describe(const Plan& plan, const Devices& devices);

/// For any of a model's tensors. Small ones are with the step that uses them, and unused ones are nowhere.
std::optional<size_t> device_of_tensor(const Partition& partition, const std::string& tensor);

}  // namespace tandem::exec
