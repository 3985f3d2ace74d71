// The types with blocks of 32 weights and one scale.

#include "weights/quant/codebooks.h"
#include "weights/quant/decoders.h"
#include "weights/quant/half.h"
#include "weights/quant/unpack.h"

namespace tandem::quant {
namespace {

Codes<kSmallBlock> joined_five_bit_codes(const Bytes<16>& low, const Bytes<4>& high) {
  std::array<uint64_t, 4> spread;
  for (size_t i = 0; i < spread.size(); ++i) spread[i] = kBitsToBytes[high[i]];
  return with_high_bits<4>(unpack_fields<4, 16>(low), std::bit_cast<Codes<kSmallBlock>>(spread));
}

}  // namespace

void decode_block(const BlockQ40& block, float* out) {
  apply_scales(centred(unpack_fields<4, 16>(block.codes), 8), std::array{half_to_float(block.scale)}, out);
}

void decode_block(const BlockQ41& block, float* out) {
  apply_scales(unpack_fields<4, 16>(block.codes), std::array{half_to_float(block.scale)},
               std::array{half_to_float(block.offset)}, out);
}

void decode_block(const BlockQ50& block, float* out) {
  apply_scales(centred(joined_five_bit_codes(block.codes, block.high_bits), 16), std::array{half_to_float(block.scale)},
               out);
}

void decode_block(const BlockQ51& block, float* out) {
  apply_scales(joined_five_bit_codes(block.codes, block.high_bits), std::array{half_to_float(block.scale)},
               std::array{half_to_float(block.offset)}, out);
}

void decode_block(const BlockQ80& block, float* out) {
  apply_scales(block.codes, std::array{half_to_float(block.scale)}, out);
}

void decode_block(const BlockIq4Nl& block, float* out) {
  apply_scales(look_up_nibbles<kIq4Values>(block.codes), std::array{half_to_float(block.scale)}, out);
}

void decode_block(const BlockMxfp4& block, float* out) {
  apply_scales(look_up_nibbles<kMxfp4Values>(block.codes), std::array{mxfp4_scale(block.exponent)}, out);
}

}  // namespace tandem::quant
