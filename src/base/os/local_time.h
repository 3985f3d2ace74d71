#pragma once

#include <string>

namespace tandem {

/// The present time in the local zone, written as `format` tells strftime to. Empty if that takes over 255 bytes.
std::string format_local_time(const std::string& format);

}  // namespace tandem
