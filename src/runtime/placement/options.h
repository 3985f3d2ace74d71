#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/sizes.h"

namespace tandem::placement {

/// The host is device 0, and CUDAn is device n + 1.
inline constexpr size_t kHost = 0;

/// The device that a rule gave a tensor.
struct Pin {
  size_t device;
  std::string origin;  ///< The rule, for messages.
};

using Pins = std::map<std::string, Pin, std::less<>>;

/// Where the user wants weights, with llama.cpp's meanings.
struct Options {
  Pins pins;
  std::optional<size_t> gpu_layers;         ///< From the end, the output counting as one. Empty: fitted.
  std::optional<std::vector<size_t>> gpus;  ///< In the order in which they take layers. Empty: all.
  std::vector<double> shares;               ///< Of the layers, for each of those. None: by free memory.
  bool uses_one_gpu = false;
  size_t main_gpu = 0;  ///< Which of them that is.
  bool keeps_kv_on_host = false;
  bool fits = true;                     ///< Otherwise no `gpu_layers` means all.
  std::vector<uint64_t> margins{kGiB};  ///< What fitting leaves free on each GPU. The last serves the rest.
  bool caches_experts = true;
  bool streams_experts = true;
};

}  // namespace tandem::placement
