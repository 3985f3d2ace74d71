#include "compute/cpu/kv_pages.h"

#include "base/sizes.h"

namespace tandem::cpu {

KvLayout::KvLayout(const ops::Program& program, ops::KvTypes types)
    : layers_(program.kv_layers),
      kv_heads_(program.attention.kv_heads),
      padded_size_(round_up(program.attention.head_size,
                            is_quantised(types.keys) || is_quantised(types.values) ? kGroupColumns : kPanelRows)),
      keys_(KvSide::Role::Keys, types.keys, program.attention.head_size, padded_size_),
      values_(KvSide::Role::Values, types.values, program.attention.head_size, padded_size_) {}

}  // namespace tandem::cpu
