#pragma once

#include <cstdint>

namespace tandem {

/// An index into a model's vocabulary.
using Token = int32_t;

}  // namespace tandem
