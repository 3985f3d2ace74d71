#pragma once

namespace tandem {

/// Whether this is an Arm processor with the dot product instructions. Only the OS can tell, as Arm has no CPUID.
bool has_arm_dot_products();

}  // namespace tandem
