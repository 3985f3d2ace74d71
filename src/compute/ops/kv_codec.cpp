#include "compute/ops/kv_codec.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>
#include <tuple>

#include "weights/quant/half.h"

namespace tandem::ops {
namespace {

// The positive Lloyd-Max levels of a unit Gaussian.
constexpr std::array kGaussian2{0.4528F, 1.5104F};
constexpr std::array kGaussian3{0.2451F, 0.7560F, 1.3439F, 2.1520F};
constexpr std::array kGaussian4{0.1284F, 0.3881F, 0.6568F, 0.9424F, 1.2562F, 1.6180F, 2.0690F, 2.7326F};

// From Lloyd's iteration on Gaussian groups, with the search below in the loop. The first is lopsided, so that the sign
// of a fine scale is a real choice.
constexpr std::array<int8_t, 16> kSearched4{-127, -102, -81, -64, -49, -35, -22, -9, 3, 15, 27, 40, 54, 70, 90, 122};
constexpr std::array<int8_t, 16> kSearched5{3, 9, 14, 20, 26, 33, 39, 46, 54, 61, 70, 79, 89, 101, 117, 127};

size_t bits_of(KvType type) {
  switch (type) {
    case KvType::Q8_0: return 8;
    case KvType::Q5_1:
    case KvType::Q5_0: return 5;
    case KvType::Turbo3: return 3;
    case KvType::Turbo2: return 2;
    default: return 4;
  }
}

size_t fine_group_of(KvType type, size_t size) {
  if (type == KvType::Q5_1 || type == KvType::Q4_1) return 16;
  return is_turbo(type) || size == 32 ? 0 : 32;
}

float peak_of(std::span<const float> values) {
  float peak = 0;
  for (const float value : values) peak = std::max(peak, std::abs(value));
  return peak;
}

float inverse_or_zero(float x) { return std::abs(x) > 1e-35F ? 1 / x : 0; }

}  // namespace

size_t mixed_block(size_t size) { return size_t{1} << std::countr_zero(size); }

std::vector<float> mixing_signs(size_t size) {
  std::mt19937 random;  // The standard fixes its sequence.
  const float magnitude = 1 / std::sqrt(static_cast<float>(mixed_block(size)));
  std::vector<float> signs(size);
  for (float& sign : signs) sign = random() % 2 == 0 ? magnitude : -magnitude;
  return signs;
}

KvCodec::KvCodec(KvType type, size_t size)
    : size_(size), bits_(bits_of(type)), fine_group_(fine_group_of(type, size)), is_turbo_(is_turbo(type)) {
  if (is_turbo_) {
    using Levels = std::span<const float>;
    const Levels positive = bits_ == 2 ? Levels(kGaussian2) : bits_ == 3 ? Levels(kGaussian3) : Levels(kGaussian4);
    deviation_ = kTopLevel / positive.back();
    for (const float sign : {1.0F, -1.0F}) {
      for (const float level : positive) levels_.push_back(static_cast<int8_t>(std::lround(sign * level * deviation_)));
    }
  } else if (bits_ == 8) {
    for (int code = 0; code < 256; ++code) levels_.push_back(static_cast<int8_t>(code));
  } else if (bits_ == 5) {
    levels_.assign(kSearched5.begin(), kSearched5.end());
    for (const int8_t level : kSearched5) levels_.push_back(static_cast<int8_t>(~level));
  } else {
    levels_.assign(kSearched4.begin(), kSearched4.end());
  }
  for (size_t half = 0; half < nearest_.size(); ++half) {
    const float middle = (static_cast<float>(half) + 0.5F) / 2 - 128;
    const auto distance = [&](int8_t level) { return std::abs(static_cast<float>(level) - middle); };
    nearest_[half] = static_cast<uint8_t>(std::ranges::min_element(levels_, {}, distance) - levels_.begin());
  }
}

// The order of the comparisons takes NaN to 0.
uint8_t KvCodec::nearest(float level) const {
  return nearest_[static_cast<uint32_t>(static_cast<int>(std::min(511.0F, std::max(0.0F, 2 * level + 256))))];
}

void KvCodec::encode(const float* values, CodedVector& out) const {
  is_turbo_ ? encode_turbo(values, out) : encode_searching(values, out);
  // A NaN scale carries a value that is not finite to the logits, where it is reported.
  if (!std::all_of(values, values + size_, [](float value) { return std::isfinite(value); })) {
    out.scale = quant::float_to_bf16(NAN);
  }
}

void KvCodec::encode_turbo(const float* values, CodedVector& out) const {
  double squares = 0;
  for (size_t i = 0; i < size_; ++i) squares += double{values[i]} * values[i];
  const float to_levels =
      deviation_ * inverse_or_zero(static_cast<float>(std::sqrt(squares / static_cast<double>(size_))));
  int level_squares = 0;
  for (size_t i = 0; i < size_; ++i) {
    out.codes[i] = nearest(values[i] * to_levels);
    level_squares += levels_[out.codes[i]] * levels_[out.codes[i]];
  }
  out.scale = quant::float_to_bf16(static_cast<float>(std::sqrt(squares / level_squares)));
}

void KvCodec::encode_searching(const float* values, CodedVector& out) const {
  out.scale = quant::float_to_bf16(peak_of({values, size_}) / kTopLevel / kUsualMultiple);
  const float unit = quant::bf16_to_float(out.scale);
  const size_t group = fine_group_ == 0 ? size_ : fine_group_;
  for (size_t first = 0; first < size_; first += group) {
    const int multiple = best_multiple({values + first, group}, unit);
    float step = unit * static_cast<float>(multiple);
    if (fine_group_ == 0) {
      out.scale = quant::float_to_bf16(step);
      step = quant::bf16_to_float(out.scale);
    } else {
      out.fine_scales[first / group] = static_cast<int8_t>(multiple);
    }
    const float to_levels = inverse_or_zero(step);
    for (size_t i = first; i < first + group; ++i) out.codes[i] = nearest(values[i] * to_levels);
  }
}

int KvCodec::best_multiple(std::span<const float> group, float unit) const {
  const float to_units = inverse_or_zero(unit);
  const auto fitting = static_cast<int>(std::min(kUsualMultiple, peak_of(group) * to_units / kTopLevel + 0.5F));
  // With 256 levels, clipping never pays, and the other sign gives the same points.
  const int lowest = std::max(1, bits_ == 8 ? fitting : fitting - kSearchReach);
  int best = 1;
  float least_error = INFINITY;
  for (int sign = 1; sign >= (bits_ == 8 ? 1 : -1); sign -= 2) {
    for (int multiple = lowest; multiple <= fitting + kSearchReach; ++multiple) {
      const float to_levels = to_units / static_cast<float>(sign * multiple);
      std::array<float, 4> errors{};
      for (size_t first = 0; first < group.size(); first += errors.size()) {
        for (size_t i = 0; i < errors.size(); ++i) {
          const float level = group[first + i] * to_levels;
          const float miss = level - static_cast<float>(levels_[nearest(level)]);
          errors[i] += miss * miss;
        }
      }
      const float error = std::accumulate(errors.begin(), errors.end(), 0.0F) * static_cast<float>(multiple * multiple);
      if (error < least_error) std::tie(least_error, best) = std::pair(error, sign * multiple);
    }
  }
  return best;
}

}  // namespace tandem::ops
