#include "weights/quant/encode_super.h"

#include <algorithm>
#include <cmath>

#include "weights/quant/half.h"

namespace tandem::quant {
namespace {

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

}  // namespace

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

}  // namespace tandem::quant
