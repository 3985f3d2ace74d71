#include "compute/cpu/kv_layout.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/sizes.h"

namespace tandem::cpu {
namespace {

using ops::CodedVector;
using ops::kPageTokens;
static_assert(kPageTokens == kGroupColumns);

constexpr size_t kWordRowBytes = kPanelRows * sizeof(uint32_t);

size_t element_bytes(ops::KvType type) { return type == ops::KvType::F32 ? 4 : 2; }

/// Some of each code's bits.
struct Plane {
  size_t first_bit;
  size_t width;

  unsigned mask() const { return (1U << width) - 1; }
  /// For the code at `index` of a group's first lane.
  size_t offset(size_t index) const {
    return (first_bit + index / 4 * width / 8) * kWordRowBytes + index % 2 * 2 + index / 2 % 2;
  }
  size_t shift(size_t index) const { return index / 4 * width % 8; }
};

}  // namespace

KvSide::KvSide(Role role, ops::KvType type, size_t head_size, size_t padded_size)
    : role_(role), head_size_(head_size), padded_size_(padded_size), format_{.type = type} {
  if (!ops::is_quantised(type)) {
    bytes_ = kPageTokens * (role == Role::Keys ? head_size : padded_size) * element_bytes(type);
    return;
  }
  codec_.emplace(type, padded_size);
  format_.bits = codec_->bits();
  format_.fine_group = codec_->fine_group();
  format_.fine_offset = kPageTokens * padded_size * format_.bits / 8;
  format_.scale_offset = format_.fine_offset + kPageTokens * codec_->fine_scales();
  std::memcpy(format_.levels, codec_->levels().data(), std::min(sizeof format_.levels, codec_->levels().size()));
  bytes_ = format_.scale_offset + kPageTokens * sizeof(uint16_t);
  signs_ = ops::mixing_signs(padded_size);
}

void KvSide::mix(const Kernels& kernels, float* vector) const {
  if (!codec_) return;
  for (size_t i = 0; i < padded_size_; ++i) vector[i] *= signs_[i];
  kernels.hadamard(vector, padded_size_, ops::mixed_block(padded_size_));
}

void KvSide::unmix(const Kernels& kernels, float* vector) const {
  if (!codec_) return;
  kernels.hadamard(vector, padded_size_, ops::mixed_block(padded_size_));
  for (size_t i = 0; i < padded_size_; ++i) vector[i] *= signs_[i];
}

template <class Visit>
void KvSide::for_each_run(size_t token, const Visit& visit) const {
  const auto walk = [&]<size_t Bytes>() {
    if (role_ == Role::Keys) {
      const size_t first = token / kPanelRows * head_size_ * kPanelRows + token % kPanelRows;
      for (size_t i = 0, size = head_size_; i < size; ++i) visit((first + i * kPanelRows) * Bytes, i * Bytes, Bytes);
      return;
    }
    for (size_t i = 0; i < padded_size_; i += kPanelRows) {
      visit((i * kPageTokens + token * kPanelRows) * Bytes, i * Bytes, kPanelRows * Bytes);
    }
  };
  element_bytes(format_.type) == 2 ? walk.template operator()<2>() : walk.template operator()<4>();
}

template <class Visit>
void KvSide::for_each_field(size_t token, const Visit& visit) const {
  const size_t size = padded_size_;
  const size_t group_bytes = format_.bits * kWordRowBytes;
  const size_t low_bits = std::bit_floor(format_.bits);
  for (const Plane plane : {Plane{0, low_bits}, Plane{low_bits, format_.bits - low_bits}}) {
    if (plane.width == 0) continue;
    if (role_ == Role::Keys) {
      const size_t lane = token / kPanelRows * (size / kGroupColumns) * group_bytes + token % kPanelRows * 4;
      for (size_t i = 0; i < size; ++i) {
        visit(lane + i / kGroupColumns * group_bytes + plane.offset(i % kGroupColumns), plane.shift(i % kGroupColumns),
              plane, i);
      }
      continue;
    }
    for (size_t i = 0; i < size; ++i) {
      visit(i / kPanelRows * group_bytes + i % kPanelRows * 4 + plane.offset(token), plane.shift(token), plane, i);
    }
  }
}

CodedVector KvSide::coded_in(std::byte* scratch) const {
  return {reinterpret_cast<uint8_t*>(scratch), reinterpret_cast<int8_t*>(scratch + padded_size_), 0};
}

void KvSide::put(const CodedVector& coded, std::byte* side, size_t token) const {
  for_each_field(token, [side, codes = coded.codes](size_t offset, size_t shift, Plane plane, size_t channel) {
    const unsigned others = static_cast<unsigned>(side[offset]) & ~(plane.mask() << shift);
    side[offset] = static_cast<std::byte>(others | (codes[channel] >> plane.first_bit & plane.mask()) << shift);
  });
  for (size_t i = 0; i < codec_->fine_scales(); ++i) {
    side[format_.fine_offset + i * kPageTokens + token] = static_cast<std::byte>(coded.fine_scales[i]);
  }
  std::memcpy(side + format_.scale_offset + token * sizeof coded.scale, &coded.scale, sizeof coded.scale);
}

void KvSide::put(const std::byte* floats, std::byte* side, size_t token) const {
  for_each_run(token, [=](size_t in_side, size_t in_vector, size_t bytes) {
    std::memcpy(side + in_side, floats + in_vector, bytes);
  });
}

void KvSide::write(const Kernels& kernels, const float* vector, std::byte* side, size_t token,
                   std::byte* scratch) const {
  if (!codec_) {
    kernels.narrow(format_.type, vector, padded_size_, scratch);
    return put(scratch, side, token);
  }
  CodedVector coded = coded_in(scratch);
  codec_->encode(vector, coded);
  put(coded, side, token);
}

void KvSide::copy(const std::byte* from, size_t from_token, std::byte* to, size_t to_token, std::byte* scratch) const {
  if (!codec_) {
    for_each_run(from_token, [=](size_t in_side, size_t in_vector, size_t bytes) {
      std::memcpy(scratch + in_vector, from + in_side, bytes);
    });
    return put(scratch, to, to_token);
  }
  CodedVector coded = coded_in(scratch);
  std::fill_n(coded.codes, padded_size_, 0);
  for_each_field(from_token, [&](size_t offset, size_t shift, Plane plane, size_t channel) {
    coded.codes[channel] |=
        static_cast<uint8_t>((static_cast<unsigned>(from[offset]) >> shift & plane.mask()) << plane.first_bit);
  });
  for (size_t i = 0; i < codec_->fine_scales(); ++i) {
    coded.fine_scales[i] = static_cast<int8_t>(from[format_.fine_offset + i * kPageTokens + from_token]);
  }
  std::memcpy(&coded.scale, from + format_.scale_offset + from_token * sizeof coded.scale, sizeof coded.scale);
  put(coded, to, to_token);
}

KvLayout::KvLayout(const ops::AttentionShape& shape, ops::KvTypes types)
    : shape_(shape),
      padded_size_(round_up(shape.head_size,
                            is_quantised(types.keys) || is_quantised(types.values) ? kGroupColumns : kPanelRows)),
      keys_(KvSide::Role::Keys, types.keys, shape.head_size, padded_size_),
      values_(KvSide::Role::Values, types.values, shape.head_size, padded_size_) {}

}  // namespace tandem::cpu
