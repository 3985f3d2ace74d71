#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "compute/ops/kv_type.h"

namespace tandem::ops {

inline constexpr int kLargestFineScale = 31;

/// Before quantisation, keys and values are "mixed": rotated by random signs and a Walsh-Hadamard transform. That
/// spreads any outlier over all channels and preserves dot products. The transform works on blocks of mixed_block()
/// values, the largest power of two that divides the size, and the signs are scaled so that it preserves lengths.
size_t mixed_block(size_t size);
std::vector<float> mixing_signs(size_t size);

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
  static constexpr float kTopLevel = 127;
  /// How far the search goes on each side of the fine scale that just fits a group.
  static constexpr int kSearchReach = 2;
  static constexpr float kUsualMultiple = kLargestFineScale - kSearchReach;

  /// `size` is a multiple of 32.
  KvCodec(KvType type, size_t size);

  size_t bits() const { return bits_; }
  /// How many values share a fine scale, and how many fine scales a vector has. Both are 0 for a type without them.
  size_t fine_group() const { return fine_group_; }
  size_t fine_scales() const { return fine_group_ == 0 ? 0 : size_ / fine_group_; }
  /// The level of each code. With five bits, a code with the top bit set has the complement of the level without it.
  std::span<const int8_t> levels() const { return levels_; }

  /// The nearest code for each value from -128 to 128, in steps of one half.
  std::span<const uint8_t, 512> nearest_codes() const { return nearest_; }
  /// For a turbo type, the standard deviation of the Gaussian, in units of levels. Otherwise 0.
  float deviation() const { return deviation_; }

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
  float deviation_ = 0;
  std::array<uint8_t, 512> nearest_{};
};

}  // namespace tandem::ops
