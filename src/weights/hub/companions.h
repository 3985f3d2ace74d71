#pragma once

#include <filesystem>
#include <string_view>

namespace tandem::hub {

/// Whether this "general.architecture" is that of a draft head which Tandem cannot run.
bool is_foreign_head(std::string_view architecture);

/// Whether a GGUF's header shows it to be no model by itself: a draft head, a projector, an adapter or an importance
/// matrix. A file that cannot be opened is none, so that a request for it gets the cause.
bool is_companion(const std::filesystem::path& gguf);

}  // namespace tandem::hub
