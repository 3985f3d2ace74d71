#include "compute/cpu/isa.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/log.h"
#include "base/os/cpu_features.h"
#include "base/text.h"
#include "compute/cpu/self_test.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace tandem::cpu {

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
namespace avx512 {
extern const Kernels kKernels;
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

static bool has_avx512() {
  return has_avx2() && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
}
#elif defined(__aarch64__)
namespace neon {
extern const Kernels kKernels;
}
#endif

std::vector<const Kernels*> runnable_kernels() {
  std::vector<const Kernels*> sets;
#if defined(__x86_64__)
  if (has_avx512()) sets.push_back(&avx512::kKernels);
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
  unsigned int eax = 0, ebx = 0, ecx = 0, edx = 0;
  if (__builtin_cpu_is("amd") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0) {
    const unsigned int family = (eax >> 8 & 0xF) + (eax >> 20 & 0xFF);
    return family < kZen5Family;
  }
#endif
  return true;
}

}  // namespace tandem::cpu
