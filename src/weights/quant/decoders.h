#pragma once

#include "weights/quant/blocks.h"

/// Scalar dequantisation: each overload writes all the weights of one block to `out`.
namespace tandem::quant {

void decode_block(const BlockQ40& block, float* out);
void decode_block(const BlockQ41& block, float* out);
void decode_block(const BlockQ50& block, float* out);
void decode_block(const BlockQ51& block, float* out);
void decode_block(const BlockQ80& block, float* out);
void decode_block(const BlockIq4Nl& block, float* out);
void decode_block(const BlockMxfp4& block, float* out);
void decode_block(const BlockQ2K& block, float* out);
void decode_block(const BlockQ3K& block, float* out);
void decode_block(const BlockQ4K& block, float* out);
void decode_block(const BlockQ5K& block, float* out);
void decode_block(const BlockQ6K& block, float* out);
void decode_block(const BlockIq4Xs& block, float* out);
void decode_block(const BlockIq1S& block, float* out);
void decode_block(const BlockIq1M& block, float* out);
void decode_block(const BlockIq2Xxs& block, float* out);
void decode_block(const BlockIq2Xs& block, float* out);
void decode_block(const BlockIq2S& block, float* out);
void decode_block(const BlockIq3Xxs& block, float* out);
void decode_block(const BlockIq3S& block, float* out);

}  // namespace tandem::quant
