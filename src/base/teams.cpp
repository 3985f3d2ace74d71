#include "base/teams.h"

#include "base/sizes.h"

namespace tandem {

std::vector<Team> form_teams(size_t threads, std::span<const NumaNode> nodes) {
  if (nodes.empty()) return {{0, threads, std::nullopt}};
  size_t all_cores = 0;
  for (const NumaNode& node : nodes) all_cores += node.cores;
  std::vector<Team> teams;
  size_t cores = 0;
  for (const NumaNode& node : nodes) {
    const size_t first = ceil_div(threads * cores, all_cores);
    cores += node.cores;
    const size_t end = ceil_div(threads * cores, all_cores);
    if (first < end) teams.push_back({first, end - first, node});
  }
  return teams;
}

}  // namespace tandem
