#pragma once

#include <bit>
#include <cstdint>

/// The two 16-bit float formats. Narrowing rounds to nearest, ties to even, and makes a NaN quiet. Cases are chosen
/// with masks, so that loops over these functions vectorise on any instruction set.
namespace tandem::quant {

constexpr uint32_t select_bits(bool condition, uint32_t if_true, uint32_t if_false) {
  const uint32_t mask = 0U - static_cast<uint32_t>(condition);
  return (if_true & mask) | (if_false & ~mask);
}

constexpr float half_to_float(uint16_t half) {
  constexpr uint32_t kBiasDifference = (127U - 15U) << 23;
  const int32_t magnitude = half & 0x7FFF;
  // Adding the difference twice takes the exponent of infinity and NaN from 31 to 255.
  const uint32_t normal =
      (static_cast<uint32_t>(magnitude) << 13) + kBiasDifference + select_bits(magnitude >= 0x7C00, kBiasDifference, 0);
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(((half & 0x8000U) << 16) | select_bits(magnitude < 0x0400, subnormal, normal));
}

constexpr uint16_t float_to_half(float value) {
  constexpr uint32_t kBiasDifference = (127U - 15U) << 23;
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFFU;
  const uint32_t normal = (magnitude - kBiasDifference + 0x0FFFU + ((magnitude >> 13) & 1U)) >> 13;
  // Floats just above 0.5 are 2^-24 apart, as subnormal halves are, so this sum does the rounding.
  const uint32_t subnormal =
      std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  uint32_t half = select_bits(magnitude < std::bit_cast<uint32_t>(0x1p-14F), subnormal, normal);
  half = select_bits(magnitude >= std::bit_cast<uint32_t>(0x1p16F), 0x7C00U, half);
  half = select_bits(magnitude > 0x7F800000U, 0x7E00U | ((magnitude >> 13) & 0x03FFU), half);
  return static_cast<uint16_t>(((bits >> 16) & 0x8000U) | half);
}

constexpr float bf16_to_float(uint16_t bf16) { return std::bit_cast<float>(uint32_t{bf16} << 16); }

constexpr uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t rounded = bits + 0x7FFFU + ((bits >> 16) & 1U);
  return static_cast<uint16_t>(select_bits((bits & 0x7FFFFFFFU) > 0x7F800000U, bits | 0x00400000U, rounded) >> 16);
}

}  // namespace tandem::quant
