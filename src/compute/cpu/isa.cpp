#include "compute/cpu/isa.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/log.h"
#include "base/os/cpu_features.h"
#include "base/text.h"
#include "weights/quant/panel.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace tandem::cpu {
namespace {

/// More than any set takes in one tile, AMX's included.
constexpr size_t kTokens = 19;

std::vector<float> results_of(const Kernels& kernels, quant::Type type, size_t tokens) {
  std::minstd_rand random;
  const size_t panel_bytes = kPanelRows * quant::bytes_for(type, kSlabColumns);
  std::vector<std::byte> panels(kMostPanels * panel_bytes);
  // With these bits clear, any scale is finite and below 1.
  for (std::byte& byte : panels) byte = static_cast<std::byte>(random() & 0xBB);
  alignas(64) std::array<std::byte, kTokens * sizeof(FloatSlab)> slabs{};
  const Encoding encoding = encoding_for(type);
  for (size_t token = 0; token < tokens; ++token) {
    std::array<float, kSlabColumns> values{};
    for (float& value : values) value = static_cast<float>(random() % 255) - 127;
    kernels.encode(encoding, values.data(), kSlabColumns, &slabs[token * slab_bytes(encoding)], 0);
  }
  std::vector<float> sums(kMostPanels * tokens * kPanelRows);
  for (size_t p = 0; p < kMostPanels; p += kernels.tile_panels) {
    kernels.multiply(type, {&panels[p * panel_bytes],
                            kSlabColumns,
                            slabs.data(),
                            0,
                            tokens,
                            &sums[p * tokens * kPanelRows],
                            {panels.data()},
                            kernels.tile_panels});
  }
  const std::vector<float> ones(sums.size(), 1);
  kernels.normalise(sums.data(), ones.data(), 0, sums.size(), sums.data());
  kernels.gate(ops::Glu::Swish, sums.data(), ones.data(), sums.size());
  return sums;
}

/// Whether two kernel sets agree, but for rounding, on a tiny problem. Emulators, hypervisors and compilers have all
/// been known to get new instructions wrong.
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

}  // namespace

namespace portable {
extern const Kernels kKernels;
}

#if defined(__x86_64__)
namespace avx2 {
extern const Kernels kKernels;
}
namespace avxvnni {
extern const Kernels kKernels;
}
namespace avx512bw {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels, kAmxKernels;
}

static bool has_avx2() {
  unsigned int eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  return has_f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static bool has_avx_vnni() {
  unsigned int eax = 0, ebx = 0, ecx = 0, edx = 0;
  return has_avx2() && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & bit_AVXVNNI) != 0;
}

static bool has_avx512_bw() {
  return has_avx2() && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl");
}

static bool has_avx512() { return has_avx512_bw() && __builtin_cpu_supports("avx512vnni"); }

static bool has_amx() {
  constexpr unsigned int kTilesAndBytes = 3U << 24;
  unsigned int eax = 0, ebx = 0, ecx = 0, edx = 0;
  return has_avx512() && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 &&
         (edx & kTilesAndBytes) == kTilesAndBytes && request_amx();
}

/// 0 for another maker's processor.
static unsigned int amd_family() {
  unsigned int eax = 0, ebx = 0, ecx = 0, edx = 0;
  if (!__builtin_cpu_is("amd") || __get_cpuid(1, &eax, &ebx, &ecx, &edx) == 0) return 0;
  return (eax >> 8 & 0xF) + (eax >> 20 & 0xFF);
}
#elif defined(__aarch64__)
namespace neon {
extern const Kernels kKernels;
}
#endif

std::vector<const Kernels*> runnable_kernels() {
  std::vector<const Kernels*> sets;
#if defined(__x86_64__)
  if (has_amx()) sets.push_back(&avx512::kAmxKernels);
  if (has_avx512()) sets.push_back(&avx512::kKernels);
  if (has_avx512_bw()) sets.push_back(&avx512bw::kKernels);
  if (has_avx_vnni()) sets.push_back(&avxvnni::kKernels);
  if (has_avx2()) sets.push_back(&avx2::kKernels);
#elif defined(__aarch64__)
  if (has_arm_dot_products()) sets.push_back(&neon::kKernels);
#endif
  sets.push_back(&portable::kKernels);
  return sets;
}

const Kernels& choose_kernels(std::string_view name, const std::vector<const Kernels*>& sets) {
  auto set = name == "auto" ? sets.begin() : std::ranges::find(sets, name, &Kernels::name);
  if (set == sets.end()) {
    std::vector<std::string_view> names{"auto"};
    for (const Kernels* other : sets) names.emplace_back(other->name);
    fail<UsageError>("--isa: this processor has no kernel set {}; choose from {}", quote(name), fmt::join(names, ", "));
  }
  for (; *set != sets.back() && !agree(**set, *sets.back()); ++set) {
    log::warn("the {} kernels give wrong results on this machine, so the {} ones take their place", (*set)->name,
              set[1]->name);
  }
  return **set;
}

bool gains_from_streams() {
#if defined(__x86_64__)
  // Zen 5 decodes 7% to 17% faster with one stream, whichever kernels it runs.
  constexpr unsigned int kZen5Family = 0x1A;
  static const bool gains = amd_family() < kZen5Family;  // A virtual machine traps each CPUID.
  return gains;
#else
  return true;
#endif
}

}  // namespace tandem::cpu
