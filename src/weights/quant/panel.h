#pragma once

#include <cstddef>

#include "weights/quant/type.h"

/// The layout of repacked weights. The CPU and GPUs share it, so an expert is copied between them without conversion.
namespace tandem::quant {

/// Matrices are cut into panels of this many rows.
inline constexpr size_t kPanelRows = 16;

/// Matrix products advance by slabs of this many columns, each of eight groups.
inline constexpr size_t kSlabColumns = 256;
inline constexpr size_t kGroupColumns = 32;
inline constexpr size_t kSlabGroups = kSlabColumns / kGroupColumns;

/// Rearranges up to kPanelRows rows, as a file holds them, into a panel of kPanelRows rows' size. Missing rows are
/// zero.
///
/// Block by block, the rows' 32-bit words are interleaved, so that a vector holds the same word of eight rows. A
/// block's odd byte or two (a lone scale, or a 16-bit float) are interleaved after its words. Finally,
/// the codes of some types are rewritten to unpack faster; see recode_panel() in panel.cpp.
void pack_panel(Type type, const std::byte* rows, size_t row_count, size_t columns, std::byte* panel);

}  // namespace tandem::quant
