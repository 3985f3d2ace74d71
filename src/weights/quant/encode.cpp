#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>

#include "base/error.h"
#include "weights/quant/blocks.h"
#include "weights/quant/codec.h"
#include "weights/quant/half.h"

namespace tandem::quant {
namespace {

template <uint16_t (*kNarrow)(float)>
void narrow(std::span<const float> values, std::byte* bytes) {
  for (size_t i = 0; i < values.size(); ++i) {
    const uint16_t bits = kNarrow(values[i]);
    std::memcpy(bytes + i * sizeof(bits), &bits, sizeof(bits));
  }
}

/// Magnitudes order as their bits do, with NaN above all, so a NaN is passed on and not lost.
float largest_magnitude(std::span<const float, kSmallBlock> values) {
  int32_t largest = 0;
  for (const float value : values) largest = std::max(largest, std::bit_cast<int32_t>(value) & 0x7FFFFFFF);
  return std::bit_cast<float>(largest);
}

/// Ties go away from zero. Unlike std::round, this needs no library call.
int round_to_int(float value) {
  const int whole = static_cast<int>(value);
  return whole + static_cast<int>(2 * (value - static_cast<float>(whole)));
}

BlockQ80 encode_q8_0(std::span<const float, kSmallBlock> values) {
  const float scale = largest_magnitude(values) / 127;
  BlockQ80 block{float_to_half(scale), {}};
  if (!std::isfinite(scale) || scale == 0) return block;
  const float inverse = 1 / scale;
  if (!std::isfinite(inverse)) return block;
  for (size_t i = 0; i < kSmallBlock; ++i) block.codes[i] = static_cast<int8_t>(round_to_int(values[i] * inverse));
  return block;
}

/// The value furthest from zero gets the lowest code, which has no positive twin.
BlockQ50 encode_q5_0(std::span<const float, kSmallBlock> values) {
  const float scale = *std::ranges::max_element(values, {}, [](float value) { return std::fabs(value); }) / -16;
  const float inverse = std::isfinite(1 / scale) ? 1 / scale : 0;
  BlockQ50 block{float_to_half(scale)};
  for (size_t i = 0; i < kSmallBlock; ++i) {
    const int code = std::min(31, static_cast<int>(values[i] * inverse + 16.5F));
    block.codes[i % 16] |= (code & 15) << (i / 16 * 4);
    block.high_bits[i / 8] |= code >> 4 << (i % 8);
  }
  return block;
}

template <class Block, size_t kSize>
void encode_blocks(Block (*encode_one)(std::span<const float, kSize>), std::span<const float> values,
                   std::byte* bytes) {
  for (; !values.empty(); values = values.subspan(kSize), bytes += sizeof(Block)) {
    const Block block = encode_one(values.first<kSize>());
    std::memcpy(bytes, &block, sizeof(block));
  }
}

// The K-quant encoders search for the scales with the least squared error, weighted towards large values.

/// One value for each of four groups, which are fitted side by side so that no sum crosses lanes.
using Quad = float __attribute__((vector_size(16)));
constexpr size_t kQuad = 4;

Quad nearest_code(Quad value, float lowest, float highest) {
  constexpr float kNoFraction = 0x1.8p23F;
  value = value > lowest ? value : lowest;
  value = value < highest ? value : highest;
  return value + kNoFraction - kNoFraction;
}

Quad ratio_or_zero(Quad amount, Quad per) { return per != 0 ? amount / per : 0; }

/// weight = step * code - shift
struct Fit {
  Quad step{}, shift{};
  Quad error = Quad{} + HUGE_VALF;

  void keep_better(const Fit& other) {
    const auto is_better = other.error < error;
    *this = {is_better ? other.step : step, is_better ? other.shift : shift, is_better ? other.error : error};
  }
};

template <size_t kSize, int kLowest, int kHighest>
class GroupQuad {
 public:
  static constexpr bool kShifts = kLowest == 0;

  explicit GroupQuad(const float* values) {
    Quad squares{};
    for (size_t i = 0; i < kSize; ++i) {
      for (size_t lane = 0; lane < kQuad; ++lane) values_[i][lane] = values[lane * kSize + i];
      squares += values_[i] * values_[i];
      least_ = values_[i] < least_ ? values_[i] : least_;
      most_ = values_[i] > most_ ? values_[i] : most_;
    }
    for (size_t lane = 0; lane < kQuad; ++lane) squares[lane] = std::sqrt(squares[lane] / kSize);
    for (size_t i = 0; i < kSize; ++i) importance_[i] = squares + (values_[i] < 0 ? -values_[i] : values_[i]);
  }

  /// Tries several steps near the one that just spans the values, and refits a line through the codes of each.
  Fit fit() const {
    Fit best;
    for (int stretch = -6; stretch <= 6; ++stretch) {
      const float extra = static_cast<float>(stretch) / 6;
      const Quad extreme = most_ > -least_ ? most_ : least_;
      best.keep_better(
          refit(kShifts ? Fit{(most_ - least_) / (kHighest + extra), -least_} : Fit{extreme / (kLowest + extra)}));
    }
    best.keep_better(refit(best));
    return best;
  }

  Fit judge(Quad step, Quad shift) const {
    const Quad inverse = ratio_or_zero(Quad{} + 1, step);
    Fit line{step, shift, {}};
    for (size_t i = 0; i < kSize; ++i) {
      const Quad miss = step * code_of(i, inverse, shift) - shift - values_[i];
      line.error += importance_[i] * miss * miss;
    }
    return line;
  }

  /// Writes the codes for `line`, counted from the lowest code.
  void write_codes(const Fit& line, uint8_t* out) const {
    const Quad inverse = ratio_or_zero(Quad{} + 1, line.step);
    for (size_t i = 0; i < kSize; ++i) {
      const Quad codes = code_of(i, inverse, line.shift) - kLowest;
      for (size_t lane = 0; lane < kQuad; ++lane) out[lane * kSize + i] = static_cast<uint8_t>(codes[lane]);
    }
  }

 private:
  Quad code_of(size_t i, Quad inverse, Quad shift) const {
    return nearest_code((values_[i] + shift) * inverse, kLowest, kHighest);
  }

  /// Refits the step and shift by weighted least squares. The format has no negative shift.
  Fit refit(const Fit& from) const {
    const Quad inverse = ratio_or_zero(Quad{} + 1, from.step);
    Quad total{}, codes{}, squares{}, values{}, products{};
    for (size_t i = 0; i < kSize; ++i) {
      const Quad code = code_of(i, inverse, from.shift);
      total += importance_[i];
      codes += importance_[i] * code;
      squares += importance_[i] * code * code;
      values += importance_[i] * values_[i];
      products += importance_[i] * code * values_[i];
    }
    Quad shift = kShifts ? ratio_or_zero(codes * products - squares * values, total * squares - codes * codes) : Quad{};
    shift = shift > 0 ? shift : 0;
    Fit line = judge(ratio_or_zero(products + shift * codes, squares), shift);
    line.keep_better(judge(from.step, from.shift));
    return line;
  }

  std::array<Quad, kSize> values_{}, importance_{};
  Quad least_{}, most_{};
};

template <size_t kCount>
float extreme_of(const std::array<Fit, kCount>& lines, Quad Fit::* member) {
  float extreme = 0;
  for (const Fit& line : lines) {
    for (size_t lane = 0; lane < kQuad; ++lane)
      extreme = std::fabs((line.*member)[lane]) > std::fabs(extreme) ? (line.*member)[lane] : extreme;
  }
  return extreme;
}

/// The best of the multiples of the two units that lie beside the line's own step and shift.
template <class Fitted>
Fit on_grid(const Fitted& groups, const Fit& line, float step_unit, float shift_unit, float lowest, float highest) {
  const auto multiple = [&](Quad value, float unit, int offset) {
    return unit * nearest_code(ratio_or_zero(value, Quad{} + unit) + static_cast<float>(offset), lowest, highest);
  };
  Fit best;
  for (const int step : {0, -1, 1}) {
    for (const int shift : {0, -1, 1}) {
      if (shift != 0 && shift_unit == 0) continue;
      best.keep_better(groups.judge(multiple(line.step, step_unit, step), multiple(line.shift, shift_unit, shift)));
    }
  }
  return best;
}

int multiple_of(float value, float unit) { return unit == 0 ? 0 : static_cast<int>(std::lround(value / unit)); }

BlockQ4K encode_q4_k(std::span<const float, kSuperBlock> values) {
  using Fitted = GroupQuad<32, 0, 15>;
  const std::array groups{Fitted(values.data()), Fitted(&values[kSuperBlock / 2])};
  const std::array lines{groups[0].fit(), groups[1].fit()};
  BlockQ4K block{float_to_half(extreme_of(lines, &Fit::step) / 63), float_to_half(extreme_of(lines, &Fit::shift) / 63)};
  const float step_unit = half_to_float(block.scale);
  const float shift_unit = half_to_float(block.min_scale);
  Bytes<kSuperBlock> codes;
  for (size_t half = 0; half < groups.size(); ++half) {
    const Fit line = on_grid(groups[half], lines[half], step_unit, shift_unit, 0, 63);
    groups[half].write_codes(line, &codes[half * kSuperBlock / 2]);
    for (size_t lane = 0; lane < kQuad; ++lane) {
      const int step = multiple_of(line.step[lane], step_unit);
      const int shift = multiple_of(line.shift[lane], shift_unit);
      block.group_scales[lane] |= half == 0 ? step : step >> 4 << 6;
      block.group_scales[lane + 4] |= half == 0 ? shift : shift >> 4 << 6;
      block.group_scales[lane + 8] |= half == 0 ? 0 : (step & 15) | (shift & 15) << 4;
    }
  }
  for (size_t i = 0; i < kSuperBlock; ++i) block.codes[i / 64 * 32 + i % 32] |= codes[i] << (i / 32 % 2 * 4);
  return block;
}

BlockQ6K encode_q6_k(std::span<const float, kSuperBlock> values) {
  using Fitted = GroupQuad<16, -32, 31>;
  const std::array groups{Fitted(values.data()), Fitted(&values[64]), Fitted(&values[128]), Fitted(&values[192])};
  const std::array lines{groups[0].fit(), groups[1].fit(), groups[2].fit(), groups[3].fit()};
  BlockQ6K block{.scale = float_to_half(extreme_of(lines, &Fit::step) / -128)};
  const float unit = half_to_float(block.scale);
  Bytes<kSuperBlock> codes;
  for (size_t quarter = 0; quarter < groups.size(); ++quarter) {
    const Fit line = on_grid(groups[quarter], lines[quarter], unit, 0, -128, 127);
    groups[quarter].write_codes(line, &codes[quarter * 64]);
    for (size_t lane = 0; lane < kQuad; ++lane)
      block.group_scales[quarter * kQuad + lane] = static_cast<int8_t>(multiple_of(line.step[lane], unit));
  }
  for (size_t i = 0; i < kSuperBlock; ++i) {
    block.codes[i / 128 * 64 + i % 64] |= (codes[i] & 15) << (i / 64 % 2 * 4);
    block.high_bits[i / 128 * 32 + i % 32] |= codes[i] >> 4 << (i / 32 % 4 * 2);
  }
  return block;
}

}  // namespace

void encode(Type type, std::span<const float> values, std::byte* blocks) {
  TANDEM_CHECK(values.size() % info(type).block_weights == 0);
  switch (type) {
    case Type::F16: return narrow<float_to_half>(values, blocks);
    case Type::BF16: return narrow<float_to_bf16>(values, blocks);
    case Type::Q8_0: return encode_blocks(encode_q8_0, values, blocks);
    case Type::Q5_0: return encode_blocks(encode_q5_0, values, blocks);
    case Type::Q4_K: return encode_blocks(encode_q4_k, values, blocks);
    case Type::Q6_K: return encode_blocks(encode_q6_k, values, blocks);
    default: TANDEM_CHECK(type == Type::F32); std::ranges::copy(std::as_bytes(values), blocks);
  }
}

}  // namespace tandem::quant
