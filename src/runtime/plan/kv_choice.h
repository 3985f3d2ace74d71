#pragma once

#include "compute/ops/kv_type.h"
#include "compute/ops/program.h"

namespace tandem::exec {

/// The types to use for those that were asked for. It logs any change, and warns of types that are known to hurt.
ops::KvTypes choose_kv_types(ops::KvTypes asked, std::span<const ops::AttentionShape> shapes, bool forced);

}  // namespace tandem::exec
