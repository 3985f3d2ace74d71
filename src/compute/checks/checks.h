#pragma once

#include "compute/checks/check.h"

namespace tandem::checks {

/// Every step, weight type and KV type.
std::vector<Check> all_checks();

/// Those for the steps, types and head sizes of one program.
std::vector<Check> checks_for(const ops::Program& program, ops::KvTypes kv_types);

/// Runs the latter. A kernel that disagrees is a DeviceFault.
void self_test(const ops::Program& program, ops::KvTypes kv_types, ops::Device& trusted, ops::Device& tested);

}  // namespace tandem::checks
