#include "base/os/read_ahead.h"

#include <vector>

#include "base/os/windows/api.h"

namespace tandem {

ReadAhead::ReadAhead(int descriptor) : descriptor_(descriptor) {
  const win::Handle section(CreateFileMappingW(win::handle_of(descriptor_), nullptr, PAGE_READONLY, 0, 0, nullptr));
  if (void* view = section ? MapViewOfFile(section.get(), FILE_MAP_READ, 0, 0, 0) : nullptr)
    view_.reset(static_cast<std::byte*>(view), UnmapViewOfFile);
}

void ReadAhead::request(std::span<const uint64_t> offsets, uint64_t bytes) const {
  if (!view_) return;
  std::vector<WIN32_MEMORY_RANGE_ENTRY> ranges;
  ranges.reserve(offsets.size());
  for (const uint64_t offset : offsets) ranges.push_back({view_.get() + offset, bytes});
  PrefetchVirtualMemory(GetCurrentProcess(), ranges.size(), ranges.data(), 0);
}

}  // namespace tandem
