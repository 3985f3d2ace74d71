// The types with blocks of 256 weights, a code for each weight and a small scale for each group of 16 or 32.

#include "weights/quant/codebooks.h"
#include "weights/quant/decoders.h"
#include "weights/quant/half.h"
#include "weights/quant/unpack.h"

namespace tandem::quant {
namespace {

template <class Block>
void apply_scales_and_mins(const Block& block, const Codes<kSuperBlock>& codes, float* out) {
  const float scale = half_to_float(block.scale);
  const float min_scale = half_to_float(block.min_scale);
  std::array<float, 8> scales;
  std::array<float, 8> offsets;
  for (size_t group = 0; group < scales.size(); ++group) {
    const ScaleAndMin factors = scale_and_min(block.group_scales, group);
    scales[group] = scale * static_cast<float>(factors.scale);
    offsets[group] = -(min_scale * static_cast<float>(factors.min));
  }
  apply_scales(codes, scales, offsets, out);
}

}  // namespace

void decode_block(const BlockQ2K& block, float* out) {
  const float scale = half_to_float(block.scale);
  const float min_scale = half_to_float(block.min_scale);
  std::array<float, 16> scales;
  std::array<float, 16> offsets;
  for (size_t group = 0; group < scales.size(); ++group) {
    scales[group] = scale * static_cast<float>(block.group_scales[group] & 15);
    offsets[group] = -(min_scale * static_cast<float>(block.group_scales[group] >> 4));
  }
  apply_scales(unpack_fields<2, 32>(block.codes), scales, offsets, out);
}

void decode_block(const BlockQ3K& block, float* out) {
  const float scale = half_to_float(block.scale);
  std::array<float, 16> scales;
  for (size_t group = 0; group < scales.size(); ++group) {
    const int low = (block.group_scales[group % 8] >> (group / 8 * 4)) & 15;
    const int high = (block.group_scales[8 + group % 4] >> (group / 4 * 2)) & 3;
    scales[group] = scale * static_cast<float>((low | (high << 4)) - 32);
  }
  const auto codes = with_high_bits<2>(unpack_fields<2, 32>(block.codes), unpack_fields<1, 32>(block.high_bits));
  apply_scales(centred(codes, 4), scales, out);
}

void decode_block(const BlockQ4K& block, float* out) {
  apply_scales_and_mins(block, unpack_fields<4, 32>(block.codes), out);
}

void decode_block(const BlockQ5K& block, float* out) {
  const auto codes = with_high_bits<4>(unpack_fields<4, 32>(block.codes), unpack_fields<1, 32>(block.high_bits));
  apply_scales_and_mins(block, codes, out);
}

void decode_block(const BlockQ6K& block, float* out) {
  const float scale = half_to_float(block.scale);
  std::array<float, 16> scales;
  for (size_t group = 0; group < scales.size(); ++group) {
    scales[group] = scale * static_cast<float>(block.group_scales[group]);
  }
  const auto codes = with_high_bits<4>(unpack_fields<4, 64>(block.codes), unpack_fields<2, 32>(block.high_bits));
  apply_scales(centred(codes, 32), scales, out);
}

void decode_block(const BlockIq4Xs& block, float* out) {
  const float scale = half_to_float(block.scale);
  std::array<float, 8> scales;
  for (size_t group = 0; group < scales.size(); ++group) {
    const int high = (block.group_scales_high >> (2 * group)) & 3;
    scales[group] = scale * static_cast<float>((field_at<4>(block.group_scales, group) | (high << 4)) - 32);
  }
  apply_scales(look_up_nibbles<kIq4Values>(block.codes), scales, out);
}

}  // namespace tandem::quant
