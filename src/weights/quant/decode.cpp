#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "weights/quant/codec.h"
#include "weights/quant/decoders.h"
#include "weights/quant/half.h"

namespace tandem::quant {
namespace {

template <float (*kWiden)(uint16_t)>
void widen(const std::byte* bytes, std::span<float> out) {
  for (size_t i = 0; i < out.size(); ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, bytes + i * sizeof(bits), sizeof(bits));
    out[i] = kWiden(bits);
  }
}

template <class Block>
void decode_blocks(const std::byte* blocks, size_t block_weights, std::span<float> out) {
  // Several blocks are copied at once because reading a small one straight after its copy stalls the processor.
  std::array<Block, 8> aligned;
  while (!out.empty()) {
    const size_t count = std::min(aligned.size(), out.size() / block_weights);
    std::memcpy(aligned.data(), blocks, count * sizeof(Block));
    for (size_t i = 0; i < count; ++i) decode_block(aligned[i], out.data() + i * block_weights);
    blocks += count * sizeof(Block);
    out = out.subspan(count * block_weights);
  }
}

}  // namespace

void decode(Type type, const std::byte* blocks, std::span<float> out) {
  const size_t block_weights = info(type).block_weights;
  TANDEM_CHECK(out.size() % block_weights == 0);
  if (out.empty()) return;
  switch (type) {
    case Type::F32: std::memcpy(out.data(), blocks, out.size_bytes()); return;
    case Type::F16: return widen<half_to_float>(blocks, out);
    case Type::BF16: return widen<bf16_to_float>(blocks, out);
    case Type::Q4_0: return decode_blocks<BlockQ40>(blocks, block_weights, out);
    case Type::Q4_1: return decode_blocks<BlockQ41>(blocks, block_weights, out);
    case Type::Q5_0: return decode_blocks<BlockQ50>(blocks, block_weights, out);
    case Type::Q5_1: return decode_blocks<BlockQ51>(blocks, block_weights, out);
    case Type::Q8_0: return decode_blocks<BlockQ80>(blocks, block_weights, out);
    case Type::IQ4_NL: return decode_blocks<BlockIq4Nl>(blocks, block_weights, out);
    case Type::MXFP4: return decode_blocks<BlockMxfp4>(blocks, block_weights, out);
    case Type::Q2_K: return decode_blocks<BlockQ2K>(blocks, block_weights, out);
    case Type::Q3_K: return decode_blocks<BlockQ3K>(blocks, block_weights, out);
    case Type::Q4_K: return decode_blocks<BlockQ4K>(blocks, block_weights, out);
    case Type::Q5_K: return decode_blocks<BlockQ5K>(blocks, block_weights, out);
    case Type::Q6_K: return decode_blocks<BlockQ6K>(blocks, block_weights, out);
    case Type::IQ4_XS: return decode_blocks<BlockIq4Xs>(blocks, block_weights, out);
    case Type::IQ1_S: return decode_blocks<BlockIq1S>(blocks, block_weights, out);
    case Type::IQ1_M: return decode_blocks<BlockIq1M>(blocks, block_weights, out);
    case Type::IQ2_XXS: return decode_blocks<BlockIq2Xxs>(blocks, block_weights, out);
    case Type::IQ2_XS: return decode_blocks<BlockIq2Xs>(blocks, block_weights, out);
    case Type::IQ2_S: return decode_blocks<BlockIq2S>(blocks, block_weights, out);
    case Type::IQ3_XXS: return decode_blocks<BlockIq3Xxs>(blocks, block_weights, out);
    case Type::IQ3_S: return decode_blocks<BlockIq3S>(blocks, block_weights, out);
  }
}

}  // namespace tandem::quant
