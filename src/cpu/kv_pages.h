#pragma once

#include "cpu/kernels.h"
#include "ops/batch.h"
#include "ops/program.h"

namespace tandem::cpu {

/// Where keys and values lie in the pool: [page][layer][KV head], each a HeadPage.
class KvLayout {
 public:
  KvLayout(const ops::Program& program, ops::KvTypes types);

  ops::KvTypes types() const { return types_; }
  size_t padded_size() const { return padded_size_; }
  uint64_t head_bytes() const { return key_bytes_ + value_bytes_; }
  uint64_t page_bytes() const { return layers_ * kv_heads_ * head_bytes(); }

  HeadPage head_at(std::byte* memory) const { return {memory, memory + key_bytes_}; }
  HeadPage head(std::byte* pool, ops::PageId page, size_t layer, size_t kv_head) const {
    return head_at(pool + page * page_bytes() + (layer * kv_heads_ + kv_head) * head_bytes());
  }

  /// Writes one token's key and value, each padded_size() elements that are already in their stored types.
  void write(const HeadPage& page, size_t token, const std::byte* key, const std::byte* value) const;
  void copy(const HeadPage& from, size_t from_token, const HeadPage& to, size_t to_token) const;

 private:
  std::byte* key_of(const HeadPage& page, size_t token) const;
  std::byte* value_of(const HeadPage& page, size_t token) const;
  /// The strides are those of the source, in elements: between channels for a key, between strips for a value.
  void write(const HeadPage& page, size_t token, const std::byte* key, size_t key_stride, const std::byte* value,
             size_t value_stride) const;

  ops::KvTypes types_;
  size_t layers_, kv_heads_, head_size_, padded_size_;
  uint64_t key_bytes_, value_bytes_;
};

}  // namespace tandem::cpu
