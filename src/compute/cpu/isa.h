#pragma once

#include <string_view>
#include <vector>

#include "compute/cpu/kernels.h"

namespace tandem::cpu {

/// The kernel sets that this processor can run, fastest first.
std::vector<const Kernels*> runnable_kernels();

/// The kernel set called `name`, or the fastest for "auto". Throws if it is unknown or cannot run here. A set that
/// fails the self-test against the last, portable one falls back to the next, with a warning.
const Kernels& choose_kernels(std::string_view name, const std::vector<const Kernels*>& sets = runnable_kernels());

/// Whether a core reads weights faster in several streams than in one. See PanelWalk.
bool gains_from_streams();

}  // namespace tandem::cpu
