#pragma once

#include "compute/cpu/kernels.h"

namespace tandem::cpu {

/// Whether two kernel sets agree, but for rounding, on a tiny problem. Emulators, hypervisors and compilers have all
/// been known to get new instructions wrong.
bool agree(const Kernels& one, const Kernels& other);

}  // namespace tandem::cpu
