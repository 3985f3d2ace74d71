#pragma once

#include <cstddef>

#include "cpu/layout.h"
#include "quant/type.h"

namespace tandem::cpu {

Encoding encoding_for(quant::Type type);
size_t slab_bytes(Encoding encoding);

/// Rearranges up to kPanelRows rows, as a file holds them, into a panel of kPanelRows rows' size. Missing rows are
/// zero.
///
/// Block by block, the rows' 32-bit words are interleaved, so that a vector holds the same word of eight rows. A
/// block's odd byte or two (a lone scale, or a 16-bit float) are interleaved after its words. Then comes
/// recode_panel().
void pack_panel(quant::Type type, const std::byte* rows, size_t row_count, size_t columns, std::byte* panel);

}  // namespace tandem::cpu
