#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/kv_type.h"

namespace tandem::cpu {

/// One quantised vector: value = scale * fine scale of its group * level of its code.
struct CodedVector {
  uint8_t* codes;
  int8_t* fine_scales;
  uint16_t scale;  ///< As bf16.
};

/// Quantises vectors whose values are about Gaussian, as rotated keys and values are.
///
/// The turbo types are TurboQuant: the Lloyd-Max levels of a Gaussian, and a scale that keeps the vector's length. The
/// others spend their further bits on a small signed integer for each group, which is searched for.
class KvCodec {
 public:
  /// `size` is a multiple of 32.
  KvCodec(ops::KvType type, size_t size);

  size_t bits() const { return bits_; }
  /// How many values share a fine scale, and how many of those a vector has: none for some types.
  size_t fine_group() const { return fine_group_; }
  size_t fine_scales() const { return fine_group_ == 0 ? 0 : size_ / fine_group_; }
  /// By code. With five bits, a level with the top bit set is the complement of the one without.
  std::span<const int8_t> levels() const { return levels_; }

  void encode(const float* values, CodedVector& out) const;

 private:
  uint8_t nearest(float level) const;
  void encode_turbo(const float* values, CodedVector& out) const;
  void encode_searching(const float* values, CodedVector& out) const;
  int best_multiple(std::span<const float> group, float unit) const;

  size_t size_;
  size_t bits_;
  size_t fine_group_;
  bool is_turbo_;
  std::vector<int8_t> levels_;
  float deviation_ = 0;                 ///< For turbo, that of the Gaussian, in levels.
  std::array<uint8_t, 512> nearest_{};  ///< The code for each half of a level, from -128 up.
};

}  // namespace tandem::cpu
