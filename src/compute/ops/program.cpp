#include "compute/ops/program.h"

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
  tensor.file->read(file_offset(expert, first * quant::kPanelRows), scratch);
  for (size_t row = 0; row < row_count; row += quant::kPanelRows) {
    quant::pack_panel(tensor.type, &scratch[row * size], std::min(quant::kPanelRows, row_count - row), columns,
                      out + row * size);
  }
}

size_t Matrix::panels_to_read_at_once() const { return ceil_div(128 * kKiB, quant::kPanelRows * row_bytes()); }

std::span<const Step> Program::segment(size_t index) const {
  return std::span(steps)
      .first(index < cuts.size() ? cuts[index] : steps.size())
      .subspan(index == 0 ? 0 : cuts.at(index - 1));
}

std::vector<RecurrentLayer> Program::recurrent_layers() const {
  std::vector<RecurrentLayer> layers;
  std::map<CacheId, const Convolve*> convolutions;
  for (const Convolve* convolve : steps_of<Convolve>()) convolutions[convolve->cache] = convolve;
  for (const DeltaNet* net : steps_of<DeltaNet>())
    layers.push_back({std::get<DeltaNetShape>(caches[net->cache]), convolutions.at(net->cache), net});
  return layers;
}

}  // namespace tandem::ops
