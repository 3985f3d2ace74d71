#pragma once

#include "formats/gguf.h"
#include "model/rope_options.h"
#include "model/spec.h"

namespace tandem::model {

/// Reads the file as the architecture that it names. Only small tensors, such as norms, are loaded.
ModelSpec read_model(const formats::Gguf& gguf, const RopeOptions& rope = {});

}  // namespace tandem::model
