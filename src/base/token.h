#pragma once

#include <cstdint>

namespace tandem {

/// A token id: an index into a model's vocabulary.
using Token = int32_t;

}  // namespace tandem
