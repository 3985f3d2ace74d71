#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "quant/blocks.h"
#include "quant/codec.h"
#include "quant/half.h"

namespace tandem::quant {
namespace {

template <uint16_t (*kNarrow)(float)>
void narrow(std::span<const float> values, std::byte* bytes) {
  for (size_t i = 0; i < values.size(); ++i) {
    const uint16_t bits = kNarrow(values[i]);
    std::memcpy(bytes + i * sizeof(bits), &bits, sizeof(bits));
  }
}

/// Magnitudes order as their bits do, with NaN above all, so a NaN is passed on and not lost.
float largest_magnitude(std::span<const float, kSmallBlock> values) {
  int32_t largest = 0;
  for (const float value : values) largest = std::max(largest, std::bit_cast<int32_t>(value) & 0x7FFFFFFF);
  return std::bit_cast<float>(largest);
}

/// Ties go away from zero. Unlike std::round, this needs no library call.
int round_to_int(float value) {
  const int whole = static_cast<int>(value);
  return whole + static_cast<int>(2 * (value - static_cast<float>(whole)));
}

BlockQ80 encode_q8_0(std::span<const float, kSmallBlock> values) {
  const float scale = largest_magnitude(values) / 127;
  BlockQ80 block{float_to_half(scale), {}};
  if (!std::isfinite(scale) || scale == 0) return block;
  const float inverse = 1 / scale;
  if (!std::isfinite(inverse)) return block;
  for (size_t i = 0; i < kSmallBlock; ++i) block.codes[i] = static_cast<int8_t>(round_to_int(values[i] * inverse));
  return block;
}

}  // namespace

void encode(Type type, std::span<const float> values, std::byte* blocks) {
  TANDEM_CHECK(type == Type::F32 || type == Type::F16 || type == Type::BF16 || type == Type::Q8_0);
  TANDEM_CHECK(values.size() % info(type).block_weights == 0);
  if (values.empty()) return;
  if (type == Type::F32) {
    std::memcpy(blocks, values.data(), values.size_bytes());
  } else if (type == Type::F16) {
    narrow<float_to_half>(values, blocks);
  } else if (type == Type::BF16) {
    narrow<float_to_bf16>(values, blocks);
  } else {
    for (; !values.empty(); values = values.subspan(kSmallBlock), blocks += sizeof(BlockQ80)) {
      const BlockQ80 block = encode_q8_0(values.first<kSmallBlock>());
      std::memcpy(blocks, &block, sizeof(block));
    }
  }
}

}  // namespace tandem::quant
