#pragma once

#include <cstdint>
#include <vector>

#include "weights/convert/architecture.h"

namespace tandem::convert {

/// A rope setting, wherever the config's generation of transformers put it.
Field rope_setting(const Config& config, std::string_view name);

/// Sets the rope base and the scaling keys. Returns the divisor of each frequency for llama3 scaling, which has no
/// keys, and otherwise nothing.
std::vector<float> read_rope(const Config& config, uint64_t rotated_dims, uint64_t context, ArchitectureKeys& keys);

/// The same, for the architectures that have no tensor of divisors: it refuses llama3 scaling.
void read_rope_without_divisors(const Config& config, uint64_t rotated_dims, uint64_t context, ArchitectureKeys& keys);

/// Sets and returns the number of each head's leading dimensions that turn. `usual_share` is for a silent config.
uint64_t read_rotated_dims(const Config& config, uint64_t head_size, double usual_share, ArchitectureKeys& keys);

/// Sets how many of the rotated pairs follow each of time, height and width. Text has one position on all three.
void read_rope_sections(const Config& config, uint64_t rotated_dims, ArchitectureKeys& keys);

}  // namespace tandem::convert
