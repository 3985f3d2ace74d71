#include "cpu/kv_pages.h"

#include <algorithm>
#include <cstring>

#include "base/sizes.h"

namespace tandem::cpu {
namespace {

size_t element_bytes(ops::KvType type) { return type == ops::KvType::F32 ? 4 : 2; }

template <size_t Bytes>
void copy_strided(const std::byte* from, size_t from_stride, std::byte* to, size_t to_stride, size_t count) {
  for (size_t i = 0; i < count; ++i) std::memcpy(to + i * to_stride * Bytes, from + i * from_stride * Bytes, Bytes);
}

}  // namespace

KvLayout::KvLayout(const ops::Program& program, ops::KvTypes types)
    : types_(types),
      layers_(std::max<size_t>(program.kv_layers, 1)),  // Pages are still counted in a model with no attention.
      kv_heads_(program.attention.kv_heads),
      head_size_(program.attention.head_size),
      padded_size_(round_up(head_size_, kPanelRows)),
      key_bytes_(ops::kPageTokens * head_size_ * element_bytes(types.keys)),
      value_bytes_(ops::kPageTokens * padded_size_ * element_bytes(types.values)) {}

std::byte* KvLayout::key_of(const HeadPage& page, size_t token) const {
  return page.keys + (token / kPanelRows * head_size_ * kPanelRows + token % kPanelRows) * element_bytes(types_.keys);
}

std::byte* KvLayout::value_of(const HeadPage& page, size_t token) const {
  return page.values + token * kPanelRows * element_bytes(types_.values);
}

void KvLayout::write(const HeadPage& page, size_t token, const std::byte* key, const std::byte* value) const {
  write(page, token, key, 1, value, kPanelRows);
}

void KvLayout::copy(const HeadPage& from, size_t from_token, const HeadPage& to, size_t to_token) const {
  write(to, to_token, key_of(from, from_token), kPanelRows, value_of(from, from_token), ops::kPageTokens * kPanelRows);
}

void KvLayout::write(const HeadPage& page, size_t token, const std::byte* key, size_t key_stride,
                     const std::byte* value, size_t value_stride) const {
  const auto copy_key = element_bytes(types_.keys) == 2 ? copy_strided<2> : copy_strided<4>;
  copy_key(key, key_stride, key_of(page, token), kPanelRows, head_size_);
  const size_t bytes = element_bytes(types_.values);
  for (size_t strip = 0; strip < padded_size_ / kPanelRows; ++strip) {
    std::memcpy(value_of(page, token) + strip * ops::kPageTokens * kPanelRows * bytes,
                value + strip * value_stride * bytes, kPanelRows * bytes);
  }
}

}  // namespace tandem::cpu
