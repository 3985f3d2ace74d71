#pragma once

#include <memory>
#include <span>

#include "base/os/file.h"

namespace tandem {

/// A file that holds these bytes and is on no disk.
std::shared_ptr<const InputFile> memory_file(std::span<const std::byte> bytes);

}  // namespace tandem
