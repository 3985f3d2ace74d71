#pragma once

#include <cstdint>
#include <vector>

#include "convert/architecture.h"

namespace tandem::convert {

/// A rope setting, wherever the config's generation of transformers put it.
formats::Json rope_setting(const Config& config, std::string_view name);

/// Sets the rope base and the scaling keys. Returns the divisor of each frequency for llama3 scaling, which has no
/// keys, and otherwise nothing.
std::vector<float> read_rope(const Config& config, uint64_t rotated_dims, uint64_t context, ArchitectureKeys& keys);

}  // namespace tandem::convert
