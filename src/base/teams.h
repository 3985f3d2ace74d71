#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "base/os/processors.h"

namespace tandem {

/// Neighbouring threads of a pool that work on one NUMA node.
struct Team {
  size_t first_thread = 0;
  size_t threads = 0;
  std::optional<NumaNode> node;  ///< If empty, the operating system places the threads.
};

/// Divides threads among nodes in proportion to their cores. No team is empty, and without nodes there is a single
/// team.
std::vector<Team> form_teams(size_t threads, std::span<const NumaNode> nodes);

}  // namespace tandem
