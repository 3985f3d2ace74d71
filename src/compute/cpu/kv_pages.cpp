#include "compute/cpu/kv_pages.h"

#include "base/sizes.h"

namespace tandem::cpu {

KvLayout::KvLayout(const ops::AttentionShape& shape, ops::KvTypes types)
    : shape_(shape),
      padded_size_(round_up(shape.head_size,
                            is_quantised(types.keys) || is_quantised(types.values) ? kGroupColumns : kPanelRows)),
      keys_(KvSide::Role::Keys, types.keys, shape.head_size, padded_size_),
      values_(KvSide::Role::Values, types.values, shape.head_size, padded_size_) {}

}  // namespace tandem::cpu
