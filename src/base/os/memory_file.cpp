#include "base/os/memory_file.h"

#include <sys/mman.h>
#include <unistd.h>

namespace tandem {

std::shared_ptr<const InputFile> memory_file(std::span<const std::byte> bytes) {
  const Descriptor descriptor(memfd_create("tandem", MFD_CLOEXEC));
  if (descriptor.get() < 0) fail_io("create", "a file in memory", last_os_error());
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor.get(), bytes.data(), bytes.size());
    if (written < 0) fail_io("write", "a file in memory", last_os_error());
    bytes = bytes.subspan(static_cast<size_t>(written));
  }
  return std::make_shared<InputFile>(fmt::format("/proc/self/fd/{}", descriptor.get()));
}

}  // namespace tandem
