#pragma once

#include <cstddef>

#include "weights/quant/type.h"

namespace tandem::quant {

/// Rewrites the codes of an interleaved panel, without loss, in the form that is quickest to unpack: those of five or
/// six bits as whole_codes.h describes, and those of Q8_0 with 128 added. Other types stay as they are.
void recode_panel(Type type, std::byte* panel, size_t columns);

}  // namespace tandem::quant
