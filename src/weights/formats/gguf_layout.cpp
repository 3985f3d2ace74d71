#include "weights/formats/gguf_layout.h"

#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "base/sizes.h"
#include "weights/formats/tensor.h"

namespace tandem::formats {

uint64_t data_alignment(const Metadata& metadata) {
  const auto alignment = static_cast<uint64_t>(metadata.integer(kAlignmentKey, 1, kGiB).value_or(32));
  if (!std::has_single_bit(alignment)) {
    metadata.reject(kAlignmentKey, fmt::format("is {}, which is not a power of two", alignment));
  }
  return alignment;
}

std::optional<std::string> shape_problem(quant::Type type, const std::vector<uint64_t>& dims) {
  // Far above any real tensor, and low enough that sizes and offsets can be added without overflow.
  constexpr uint64_t kMostElements = uint64_t{1} << 42;
  if (dims.empty() || dims.size() > kMostDims) {
    return fmt::format("has {} dimensions, but GGUF allows 1 to {}", dims.size(), kMostDims);
  }
  uint64_t elements = 1;
  for (const uint64_t dim : dims) {
    // A zero must not hide an overflow among the other dimensions.
    elements = checked_multiply(elements, std::max<uint64_t>(dim, 1)).value_or(UINT64_MAX);
  }
  if (elements > kMostElements) return fmt::format("has the impossibly large shape {}", format_dims(dims));
  const quant::TypeInfo& layout = quant::info(type);
  if (dims[0] % layout.block_weights != 0) {
    return fmt::format("has rows of {} weights, which is no whole number of {} blocks of {}", dims[0], layout.name,
                       layout.block_weights);
  }
  return std::nullopt;
}

}  // namespace tandem::formats
