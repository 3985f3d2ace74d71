#pragma once

#include "compute/cpu/kv_side.h"
#include "compute/ops/batch.h"
#include "compute/ops/program.h"

namespace tandem::cpu {

/// How a page holds one layer's keys and values: [KV head], each a HeadPage.
class KvLayout {
 public:
  KvLayout(const ops::AttentionShape& shape, ops::KvTypes types);

  const ops::AttentionShape& shape() const { return shape_; }
  const KvSide& keys() const { return keys_; }
  const KvSide& values() const { return values_; }
  size_t padded_size() const { return padded_size_; }
  uint64_t head_bytes() const { return keys_.bytes() + values_.bytes(); }

  HeadPage head_at(std::byte* memory) const { return {memory, memory + keys_.bytes()}; }

  void copy(HeadPage from, size_t from_token, HeadPage to, size_t to_token, std::byte* scratch) const {
    keys_.copy(from.keys, from_token, to.keys, to_token, scratch);
    values_.copy(from.values, from_token, to.values, to_token, scratch);
  }

 private:
  ops::AttentionShape shape_;
  size_t padded_size_;
  KvSide keys_, values_;
};

}  // namespace tandem::cpu
