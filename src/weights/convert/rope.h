#pragma once

#include <cstdint>
#include <vector>

#include "weights/convert/architecture.h"

namespace tandem::convert {

/// Finds a RoPE setting, whose place in config.json depends on the version of transformers that wrote it.
Field rope_setting(const Config& config, std::string_view name);

/// Sets the rope base and the scaling keys. Returns the divisor of each frequency for llama3 scaling, which has no
/// keys, and otherwise nothing.
std::vector<float> read_rope(const Config& config, uint64_t rotated_dims, uint64_t context, ArchitectureKeys& keys);

/// Like read_rope(), but refuses llama3 scaling, for the architectures that have no rope_freqs tensor.
void read_rope_without_divisors(const Config& config, uint64_t rotated_dims, uint64_t context, ArchitectureKeys& keys);

/// Sets and returns the number of each head's leading dimensions that RoPE rotates. `usual_share` is the default of
/// partial_rotary_factor.
uint64_t read_rotated_dims(const Config& config, uint64_t head_size, double usual_share, ArchitectureKeys& keys);

/// Sets how many of the rotated pairs follow each of time, height and width. Text has one position on all three.
void read_rope_sections(const Config& config, uint64_t rotated_dims, ArchitectureKeys& keys);

}  // namespace tandem::convert
