#pragma once

#include <cstddef>
#include <string>

namespace tandem {

/// The processors that this process may run on.
struct Processors {
  size_t cores = 1;
  size_t hardware_threads = 1;
  std::string name;
};

const Processors& processors();

}  // namespace tandem
