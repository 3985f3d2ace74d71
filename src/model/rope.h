#pragma once

#include "model/reader.h"
#include "model/rope_options.h"

namespace tandem::model {

/// The RoPE for heads of `head_size`, from the "rope.*" keys and the options that replace them. If the options ask for
/// scaling, `trained_context` grows to the scaled length.
ops::Rope read_rope(Reader& reader, const RopeOptions& options, ops::Rope::Pairing pairing, size_t head_size,
                    size_t& trained_context);

}  // namespace tandem::model
