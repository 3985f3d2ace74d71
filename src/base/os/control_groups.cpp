#include "base/os/control_groups.h"

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "base/os/proc_file.h"
#include "base/sizes.h"
#include "base/text.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

struct Group {
  fs::path folder;
  bool is_version_2;
};

std::vector<Group> groups_of(const fs::path& root, std::string_view controller) {
  std::vector<Group> groups;
  std::ifstream list(root / "proc/self/cgroup");
  for (std::string line; std::getline(list, line);) {
    const auto fields = split(line, ':');
    if (fields.size() < 3) continue;
    const bool is_version_2 = fields[1].empty();
    if (!is_version_2 && std::ranges::count(split(fields[1], ','), controller) == 0) continue;
    fs::path folder = root / "sys/fs/cgroup" / (is_version_2 ? "" : controller);
    groups.push_back({folder, is_version_2});
    const fs::path group = line.substr(fields[0].size() + fields[1].size() + 2);  // It may hold colons too.
    for (const fs::path& name : group.relative_path()) groups.push_back({folder /= name, is_version_2});
  }
  return groups;
}

}  // namespace

uint64_t memory_left_in_groups(const fs::path& root) {
  uint64_t room = UINT64_MAX;
  for (const auto& [folder, is_version_2] : groups_of(root, "memory")) {
    // Beyond memory.high the process is not killed, but throttled to a crawl.
    for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      const auto limit = read_proc_number(folder / file);
      if (!limit) continue;
      const uint64_t used = read_proc_number(folder / "memory.stat", is_version_2 ? "anon" : "total_rss").value_or(0);
      room = std::min(room, *limit - std::min(*limit, used));
    }
  }
  return room;
}

size_t cores_in_quota(const fs::path& root) {
  size_t cores = SIZE_MAX;
  for (const auto& [folder, is_version_2] : groups_of(root, "cpu")) {
    int64_t quota = 0;
    int64_t period = 0;
    if (is_version_2) {
      std::ifstream(folder / "cpu.max") >> quota >> period;
    } else {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0)
      cores = std::min(cores, ceil_div(static_cast<size_t>(quota), static_cast<size_t>(period)));
  }
  return cores;
}

}  // namespace tandem
