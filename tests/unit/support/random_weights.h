#pragma once

#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "quant/codec.h"
#include "quant/half.h"

namespace tandem::test {

inline std::vector<float> random_floats(std::mt19937& random, size_t count, float deviation = 1, float mean = 0) {
  std::normal_distribution<float> normal(mean, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

inline std::vector<float> decoded(quant::Type type, const std::vector<std::byte>& blocks) {
  std::vector<float> values(blocks.size() / quant::info(type).block_bytes * quant::info(type).block_weights);
  quant::decode(type, blocks.data(), values);
  return values;
}

/// Sets a quantised block's float scales, which random bytes would make huge or NaN.
inline void set_block_scale(quant::Type type, std::byte* block, float scale) {
  using enum quant::Type;
  const uint16_t half = quant::float_to_half(scale);
  const auto put = [&](std::initializer_list<size_t> offsets) {
    for (const size_t offset : offsets) std::memcpy(block + offset, &half, 2);
  };
  switch (type) {
    case Q4_1:
    case Q5_1:
    case Q4_K:
    case Q5_K: return put({0, 2});
    case Q2_K: return put({80, 82});
    case Q3_K: return put({108});
    case Q6_K: return put({208});
    case MXFP4: block[0] = static_cast<std::byte>(128 + std::ilogb(scale)); return;
    case IQ1_M:
      for (size_t i = 0; i < 4; ++i) {
        block[49 + 2 * i] = (block[49 + 2 * i] & std::byte{15}) | static_cast<std::byte>((half >> 4 * i & 15) << 4);
      }
      return;
    default: return put({0});
  }
}

/// `count` weights of any type, whose root mean square is near `size`. Quantised blocks have random codes.
inline std::vector<std::byte> random_weights(std::mt19937& random, quant::Type type, size_t count, float size) {
  std::vector<std::byte> bytes(quant::bytes_for(type, count));
  const quant::TypeInfo& info = quant::info(type);
  if (info.block_weights == 1) {
    quant::encode(type, random_floats(random, count, size), bytes.data());
    return bytes;
  }
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  std::vector<float> values(info.block_weights);
  for (size_t offset = 0; offset < bytes.size(); offset += info.block_bytes) {
    set_block_scale(type, &bytes[offset], 1);
    quant::decode(type, &bytes[offset], values);
    float squares = 1e-3F;
    for (const float value : values) squares += value * value;
    const float sign = random() % 2 == 0 ? 1 : -1;
    set_block_scale(type, &bytes[offset], sign * size / std::sqrt(squares / static_cast<float>(values.size())));
  }
  return bytes;
}

}  // namespace tandem::test
