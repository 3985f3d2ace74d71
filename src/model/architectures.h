#pragma once

#include "model/rope_options.h"
#include "model/spec.h"
#include "weights/formats/gguf.h"

namespace tandem::model {

/// Reads the file as the architecture that it names. Only small tensors, such as norms, are loaded.
ModelSpec read_model(const formats::Gguf& gguf, const RopeOptions& rope = {});

/// The first multi-token prediction block for `spec`, if `gguf` has one. It is the model's file, or one with the block
/// alone.
std::optional<MtpHead> read_mtp_head(const formats::Gguf& gguf, const ModelSpec& spec);

}  // namespace tandem::model
