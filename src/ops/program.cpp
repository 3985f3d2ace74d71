#include "ops/program.h"

namespace tandem::ops {

uint64_t Matrix::row_bytes() const { return quant::bytes_for(tensor.type, columns); }

uint64_t Matrix::file_offset(size_t expert, size_t row) const {
  const uint64_t tensor_rows = tensor.elements() / columns / experts;
  return tensor.offset + (expert * tensor_rows + first_row + row) * row_bytes();
}

}  // namespace tandem::ops
