#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace tandem {

/// Processors with memory of their own. The indices are the operating system's.
struct NumaNode {
  unsigned int index = 0;
  size_t cores = 1;
  std::vector<unsigned int> hardware_threads;
};

/// The processors that this process may run on.
struct Processors {
  size_t cores = 1;
  size_t hardware_threads = 1;
  std::string name;
  std::vector<NumaNode> nodes;  ///< Empty if they are unknown.
};

/// As they were at the first call.
const Processors& processors();

/// The one of `nodes` that this thread is running on, or else the first.
const NumaNode& current_node(std::span<const NumaNode> nodes);

// A refusal of either of these is a warning, given once.
void keep_thread_on(const NumaNode& node);
/// For pages that are still untouched. They go elsewhere when the node is full.
void prefer_memory_of(const NumaNode& node, std::span<std::byte> pages);

}  // namespace tandem
