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

/// Detects the processors on the first call, and returns the same result afterwards.
const Processors& processors();

/// The one of `nodes` that this thread is running on, or else the first.
const NumaNode& current_node(std::span<const NumaNode> nodes);

/// Pins the calling thread to the node. If the system refuses, it warns once.
void keep_thread_on(const NumaNode& node);
/// Asks for untouched `pages` to be allocated on the node, or elsewhere if it is full. A refusal warns once.
void prefer_memory_of(const NumaNode& node, std::span<std::byte> pages);

}  // namespace tandem
