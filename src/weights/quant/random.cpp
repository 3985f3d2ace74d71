#include "weights/quant/random.h"

#include <cmath>
#include <cstring>

#include "weights/quant/codec.h"
#include "weights/quant/half.h"

namespace tandem::quant {

void set_block_scale(Type type, std::byte* block, float scale) {
  using enum Type;
  const uint16_t half = float_to_half(scale);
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

std::vector<float> random_floats(std::mt19937& random, size_t count, float deviation, float mean) {
  std::normal_distribution<float> normal(mean, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

std::vector<std::byte> random_weights(std::mt19937& random, Type type, size_t count, float size) {
  std::vector<std::byte> bytes(bytes_for(type, count));
  const TypeInfo& layout = info(type);
  if (layout.block_weights == 1) {
    encode(type, random_floats(random, count, size), bytes.data());
    return bytes;
  }
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  std::vector<float> values(layout.block_weights);
  for (size_t offset = 0; offset < bytes.size(); offset += layout.block_bytes) {
    set_block_scale(type, &bytes[offset], 1);
    decode(type, &bytes[offset], values);
    float squares = 1e-3F;
    for (const float value : values) squares += value * value;
    const float sign = random() % 2 == 0 ? 1 : -1;
    set_block_scale(type, &bytes[offset], sign * size / std::sqrt(squares / static_cast<float>(values.size())));
  }
  return bytes;
}

}  // namespace tandem::quant
