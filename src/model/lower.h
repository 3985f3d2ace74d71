#pragma once

#include "model/spec.h"
#include "ops/kv_type.h"

namespace tandem::model {

ops::Program lower(const ModelSpec& spec, ops::KvType key_type = ops::KvType::F16);

}  // namespace tandem::model
