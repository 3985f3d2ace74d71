#include "weights/quant/panel.h"

#include <cstring>

#include "weights/quant/recode.h"

namespace tandem::quant {
namespace {

/// Writes the first `count` elements of every row, one element of all rows after another.
template <size_t ElementBytes>
std::byte* interleave(const std::byte* rows, size_t row_bytes, size_t row_count, size_t count, std::byte* out) {
  for (size_t i = 0; i < count; ++i, rows += ElementBytes, out += kPanelRows * ElementBytes) {
    if (row_count == kPanelRows) {
#pragma GCC unroll 16
      for (size_t r = 0; r < kPanelRows; ++r) std::memcpy(out + r * ElementBytes, rows + r * row_bytes, ElementBytes);
    } else {
      for (size_t r = 0; r < row_count; ++r) std::memcpy(out + r * ElementBytes, rows + r * row_bytes, ElementBytes);
    }
  }
  return out;
}

}  // namespace

void pack_panel(Type type, const std::byte* rows, size_t row_count, size_t columns, std::byte* panel) {
  const size_t row_bytes = bytes_for(type, columns);
  const size_t block_bytes = info(type).block_bytes;
  if (row_count < kPanelRows) std::memset(panel, 0, kPanelRows * row_bytes);
  if (block_bytes % 4 == 0) {
    interleave<4>(rows, row_bytes, row_count, row_bytes / 4, panel);
  } else if (block_bytes == 2) {
    interleave<2>(rows, row_bytes, row_count, columns, panel);
  } else {
    const size_t odd = block_bytes % 4;
    const bool odd_first = type != Type::Q3_K && type != Type::Q6_K;
    std::byte* out = panel;
    for (const std::byte* block = rows; block < rows + row_bytes; block += block_bytes) {
      out = interleave<4>(odd_first ? block + odd : block, row_bytes, row_count, block_bytes / 4, out);
      const std::byte* rest = odd_first ? block : block + block_bytes - odd;
      out = (odd == 2 ? interleave<2> : interleave<1>)(rest, row_bytes, row_count, 1, out);
    }
  }
  recode_panel(type, panel, columns);
}

}  // namespace tandem::quant
