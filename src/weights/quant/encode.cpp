#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "weights/quant/blocks.h"
#include "weights/quant/codec.h"
#include "weights/quant/encode_super.h"
#include "weights/quant/half.h"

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

/// The value furthest from zero gets the lowest code, which has no positive twin.
BlockQ50 encode_q5_0(std::span<const float, kSmallBlock> values) {
  const float scale = *std::ranges::max_element(values, {}, [](float value) { return std::fabs(value); }) / -16;
  const float inverse = std::isfinite(1 / scale) ? 1 / scale : 0;
  BlockQ50 block{float_to_half(scale)};
  for (size_t i = 0; i < kSmallBlock; ++i) {
    const int code = std::min(31, static_cast<int>(values[i] * inverse + 16.5F));
    block.codes[i % 16] |= (code & 15) << (i / 16 * 4);
    block.high_bits[i / 8] |= code >> 4 << (i % 8);
  }
  return block;
}

template <class Block, size_t kSize>
void encode_blocks(Block (*encode_one)(std::span<const float, kSize>), std::span<const float> values,
                   std::byte* bytes) {
  for (; !values.empty(); values = values.subspan(kSize), bytes += sizeof(Block)) {
    const Block block = encode_one(values.first<kSize>());
    std::memcpy(bytes, &block, sizeof(block));
  }
}

}  // namespace

void encode(Type type, std::span<const float> values, std::byte* blocks) {
  TANDEM_CHECK(values.size() % info(type).block_weights == 0);
  switch (type) {
    case Type::F16: return narrow<float_to_half>(values, blocks);
    case Type::BF16: return narrow<float_to_bf16>(values, blocks);
    case Type::Q8_0: return encode_blocks(encode_q8_0, values, blocks);
    case Type::Q5_0: return encode_blocks(encode_q5_0, values, blocks);
    case Type::Q4_K: return encode_blocks(encode_q4_k, values, blocks);
    case Type::Q6_K: return encode_blocks(encode_q6_k, values, blocks);
    default: TANDEM_CHECK(type == Type::F32); std::ranges::copy(std::as_bytes(values), blocks);
  }
}

}  // namespace tandem::quant
