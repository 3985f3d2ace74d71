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
  std::optional<size_t> gpu_layers;         ///< -ngl. The output counts as the last layer. Empty: fitted.
  std::optional<std::vector<size_t>> gpus;  ///< -dev, in the order in which they take layers. Empty: all.
  std::vector<double> shares;               ///< -ts: each GPU's share of the layers. Empty: by free memory.
  bool uses_one_gpu = false;
  size_t main_gpu = 0;  ///< The one GPU, as an index into `gpus`.
  bool keeps_kv_on_host = false;
  bool fits = true;                     ///< If false, an empty `gpu_layers` means all layers.
  std::vector<uint64_t> margins{kGiB};  ///< Bytes to leave free on each GPU. The last entry serves the rest.
  bool caches_experts = true;
  bool streams_experts = true;
};

}  // namespace tandem::placement
