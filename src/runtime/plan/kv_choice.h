#pragma once

#include "compute/ops/kv_type.h"
#include "compute/ops/program.h"

namespace tandem::plan {

/// The KV types to use. Unless `forced`, turbo keys become q8_0 where many query heads share a KV head. Logs any
/// change, and warns of types that are known to hurt quality.
ops::KvTypes choose_kv_types(ops::KvTypes asked, std::span<const ops::AttentionShape> shapes, bool forced);

}  // namespace tandem::plan
