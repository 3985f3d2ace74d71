#pragma once

#include "model/spec.h"

namespace tandem::model {

ops::Program lower(const ModelSpec& spec);

}  // namespace tandem::model
