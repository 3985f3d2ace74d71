#pragma once

#include <filesystem>

#include "weights/convert/config.h"
#include "weights/convert/vocabulary.h"
#include "weights/formats/metadata.h"

namespace tandem::convert {

/// Sets the keys for the special tokens, the chat templates and the sampling defaults.
void add_generation_settings(const std::filesystem::path& folder, const Config& config, const TokenIds& ids,
                             formats::Metadata& metadata);

}  // namespace tandem::convert
