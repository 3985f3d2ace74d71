#pragma once

#include "model/rope_options.h"
#include "model/spec.h"
#include "weights/formats/gguf.h"

namespace tandem::model {

struct Family;

/// The values of "general.architecture" that read_model() takes.
std::vector<std::string_view> architecture_names();

/// Reads a model as `family`, or by default as the architecture that the file names. Only small tensors, such as norms,
/// are loaded.
ModelSpec read_model(const formats::Gguf& gguf, const RopeOptions& rope = {}, const Family* family = nullptr);

/// The first MTP head for `spec`, if `gguf` has one. `gguf` is the model's own file, or one with the head alone.
std::optional<MtpHead> read_mtp_head(const formats::Gguf& gguf, const ModelSpec& spec);

}  // namespace tandem::model
