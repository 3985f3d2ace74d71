#include "base/os/read_ahead.h"

#include <fcntl.h>

namespace tandem {

ReadAhead::ReadAhead(int descriptor) : descriptor_(descriptor) {}

void ReadAhead::request(std::span<const uint64_t> offsets, uint64_t bytes) const {
  for (const uint64_t offset : offsets)
    posix_fadvise(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(bytes), POSIX_FADV_WILLNEED);
}

}  // namespace tandem
