#pragma once

#include <vector>

#include "base/os/processors.h"

namespace tandem::test {

/// Nodes with these numbers of cores, all of which are really this machine's first.
inline std::vector<NumaNode> pretended_nodes(const std::vector<size_t>& cores) {
  std::vector<NumaNode> nodes;
  for (const size_t count : cores) nodes.emplace_back(processors().nodes.at(0)).cores = count;
  return nodes;
}

}  // namespace tandem::test
