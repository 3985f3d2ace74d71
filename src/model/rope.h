#pragma once

#include "model/reader.h"
#include "model/rope_options.h"

namespace tandem::model {

/// Sets the spec's rope from the file and the options. Scaling that an option asks for extends its trained context.
void read_rope(Reader& reader, const RopeOptions& options, ops::Rope::Pairing pairing, ModelSpec& spec);

}  // namespace tandem::model
