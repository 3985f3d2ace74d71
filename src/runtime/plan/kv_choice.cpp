#include "runtime/plan/kv_choice.h"

#include <algorithm>

#include "base/log.h"

namespace tandem::plan {

using ops::KvType;

ops::KvTypes choose_kv_types(ops::KvTypes asked, std::span<const ops::AttentionShape> shapes, bool forced) {
  // Command lines written for llama.cpp's TurboQuant fork count on this rule.
  constexpr size_t kFragileGroupSize = 6;
  ops::KvTypes types = asked;
  size_t group_size = 1;
  for (const ops::AttentionShape& shape : shapes) group_size = std::max(group_size, shape.queries_per_kv_head());
  if (!forced && is_turbo(asked.keys) && asked.keys == asked.values && group_size >= kFragileGroupSize) {
    types.keys = KvType::Q8_0;
    log::warn("keys are kept as q8_0 and not {}, since {} query heads share each; --force-cache-types overrides this",
              name_of(asked.keys), group_size);
  }
  if (types.keys >= KvType::Q4_1) {
    log::warn("{} keys make answers {}worse, above all on small models; -ctk q8_0 is safe", name_of(types.keys),
              types.keys >= KvType::Turbo3 ? "much " : "");
  }
  if (types.values == KvType::Turbo2) log::warn("turbo2 values make answers worse; -ctv turbo4 costs little");
  return types;
}

}  // namespace tandem::plan
