#include "compute/ops/matrix.h"

#include <algorithm>

#include "base/sizes.h"
#include "weights/quant/panel.h"

namespace tandem::ops {

uint64_t Matrix::row_bytes() const { return quant::bytes_for(tensor.type, columns); }

uint64_t Matrix::file_offset(size_t expert, size_t row) const {
  const uint64_t tensor_rows = tensor.elements() / columns / experts;
  return tensor.offset + (expert * tensor_rows + first_row + row) * row_bytes();
}

uint64_t Matrix::packed_bytes() const { return round_up(rows, quant::kPanelRows) * row_bytes(); }

void Matrix::read_panels(size_t expert, size_t first, size_t count, std::vector<std::byte>& scratch,
                         std::byte* out) const {
  const size_t row_count = std::min(count * quant::kPanelRows, rows - first * quant::kPanelRows);
  const uint64_t size = row_bytes();
  scratch.resize(row_count * size);
  tensor.file->read_unchecked(file_offset(expert, first * quant::kPanelRows), scratch);
  for (size_t row = 0; row < row_count; row += quant::kPanelRows) {
    quant::pack_panel(tensor.type, &scratch[row * size], std::min(quant::kPanelRows, row_count - row), columns,
                      out + row * size);
  }
}

size_t Matrix::panels_to_read_at_once() const { return ceil_div(128 * kKiB, quant::kPanelRows * row_bytes()); }

}  // namespace tandem::ops
