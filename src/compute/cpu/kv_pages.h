#pragma once

#include "compute/cpu/kv_side.h"
#include "compute/ops/batch.h"
#include "compute/ops/program.h"

namespace tandem::cpu {

/// Where keys and values lie in the pool: [page][layer][KV head], each a HeadPage.
class KvLayout {
 public:
  KvLayout(const ops::Program& program, ops::KvTypes types);

  const KvSide& keys() const { return keys_; }
  const KvSide& values() const { return values_; }
  size_t padded_size() const { return padded_size_; }
  uint64_t head_bytes() const { return keys_.bytes() + values_.bytes(); }
  uint64_t page_bytes() const { return layers_ * kv_heads_ * head_bytes(); }

  HeadPage head_at(std::byte* memory) const { return {memory, memory + keys_.bytes()}; }
  HeadPage head(std::byte* pool, ops::PageId page, size_t layer, size_t kv_head) const {
    return head_at(pool + page * page_bytes() + (layer * kv_heads_ + kv_head) * head_bytes());
  }

  void copy(HeadPage from, size_t from_token, HeadPage to, size_t to_token, std::byte* scratch) const {
    keys_.copy(from.keys, from_token, to.keys, to_token, scratch);
    values_.copy(from.values, from_token, to.values, to_token, scratch);
  }

 private:
  size_t layers_, kv_heads_, padded_size_;
  KvSide keys_, values_;
};

}  // namespace tandem::cpu
