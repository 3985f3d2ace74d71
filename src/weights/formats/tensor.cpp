#include "weights/formats/tensor.h"

#include <functional>
#include <numeric>

#include <fmt/ranges.h>

#include "weights/quant/codec.h"

namespace tandem::formats {

uint64_t Tensor::elements() const { return std::accumulate(dims.begin(), dims.end(), uint64_t{1}, std::multiplies()); }

uint64_t Tensor::bytes() const { return quant::bytes_for(type, elements()); }

std::vector<float> Tensor::read_floats() const {
  std::vector<std::byte> blocks(bytes());
  file->read(offset, blocks);
  std::vector<float> values(elements());
  quant::decode(type, blocks.data(), values);
  return values;
}

std::string format_dims(const std::vector<uint64_t>& dims) { return fmt::format("{{{}}}", fmt::join(dims, ", ")); }

}  // namespace tandem::formats
