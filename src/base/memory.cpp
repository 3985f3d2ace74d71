#include "base/memory.h"

#include <algorithm>
#include <fstream>
#include <optional>
#include <string>
#include <utility>

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/sizes.h"
#include "base/text.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

/// The number after `label` in a file of "label number" lines, or the file's first word if there is no label.
std::optional<uint64_t> read_number(const fs::path& path, std::string_view label = {}) {
  std::ifstream file(path);
  std::string word;
  while (!label.empty() && file >> word && word != label) {
  }
  uint64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

struct GroupFiles {
  std::string_view mount, limit, anonymous_label;
};

/// Page cache is left out of a group's use, since the kernel drops it on demand.
uint64_t room_in_groups(const fs::path& root, const GroupFiles& files, fs::path group) {
  uint64_t room = UINT64_MAX;
  for (group = group.relative_path();; group = group.parent_path()) {
    const fs::path folder = root / files.mount / group;
    if (const auto limit = read_number(folder / files.limit)) {
      const uint64_t used = read_number(folder / "memory.stat", files.anonymous_label).value_or(0);
      room = std::min(room, *limit - std::min(*limit, used));
    }
    if (group.empty()) return room;
  }
}

}  // namespace

Region::Region(uint64_t bytes, std::string_view purpose) {
  if (bytes == 0) return;
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED) {
    fail("the system refused {} for {}; use a smaller -c or model, or raise the limit on address space (ulimit -v)",
         format_bytes(bytes), purpose);
  }
  madvise(address, bytes, MADV_HUGEPAGE);  // Only a hint: fewer TLB misses while streaming.
  data_ = static_cast<std::byte*>(address);
  size_ = bytes;
}

Region::Region(Region&& other) noexcept { *this = std::move(other); }

Region& Region::operator=(Region&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Region::~Region() {
  if (data_ != nullptr) munmap(data_, size_);
}

uint64_t available_memory(const fs::path& root) {
  const auto installed = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  uint64_t available = read_number(root / "proc/meminfo", "MemAvailable:").value_or(installed / kKiB) * kKiB;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const auto fields = split(line, ':');
    if (fields.size() != 3 || (!fields[1].empty() && fields[1] != "memory")) continue;
    constexpr GroupFiles kVersion1{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"};
    constexpr GroupFiles kVersion2{"sys/fs/cgroup", "memory.max", "anon"};
    available = std::min(available, room_in_groups(root, fields[1].empty() ? kVersion2 : kVersion1, fields[2]));
  }
  return available;
}

}  // namespace tandem
