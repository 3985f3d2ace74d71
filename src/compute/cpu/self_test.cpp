#include "compute/cpu/self_test.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <vector>

#include "weights/quant/panel.h"

namespace tandem::cpu {
namespace {

/// More than any set takes in one tile.
constexpr size_t kTokens = 13;

std::vector<float> results_of(const Kernels& kernels, quant::Type type, size_t tokens) {
  std::minstd_rand random;
  std::vector<std::byte> panel(kPanelRows * quant::bytes_for(type, kSlabColumns));
  // With these bits clear, any scale is finite and below 1.
  for (std::byte& byte : panel) byte = static_cast<std::byte>(random() & 0xBB);
  alignas(64) std::array<std::byte, kTokens * sizeof(FloatSlab)> slabs{};
  const Encoding encoding = encoding_for(type);
  for (size_t token = 0; token < tokens; ++token) {
    std::array<float, kSlabColumns> values{};
    for (float& value : values) value = static_cast<float>(random() % 255) - 127;
    kernels.encode(encoding, values.data(), kSlabColumns, &slabs[token * slab_bytes(encoding)], 0);
  }
  std::vector<float> sums(tokens * kPanelRows);
  kernels.multiply(type, {panel.data(), kSlabColumns, slabs.data(), 0, tokens, sums.data(), {panel.data()}});
  const std::vector<float> ones(sums.size(), 1);
  kernels.normalise(sums.data(), ones.data(), 0, sums.size(), sums.data());
  kernels.gate(sums.data(), ones.data(), sums.size());
  return sums;
}

}  // namespace

bool agree(const Kernels& one, const Kernels& other) {
  const auto is_close = [](float a, float b) { return std::abs(a - b) < 1e-3F; };
  using enum quant::Type;
  for (const quant::Type type : {F16, Q8_0, Q4_K, Q6_K, IQ4_XS, IQ2_S}) {
    for (const size_t tokens : {size_t{1}, kTokens}) {
      if (!std::ranges::equal(results_of(one, type, tokens), results_of(other, type, tokens), is_close)) return false;
    }
  }
  return true;
}

}  // namespace tandem::cpu
