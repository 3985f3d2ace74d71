#include "cpu/isa.h"

#include <string>

#include "base/error.h"
#include "base/text.h"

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
#endif

std::vector<const Kernels*> runnable_kernels() {
  std::vector<const Kernels*> sets;
#if defined(__x86_64__)
  if (has_avx512()) sets.push_back(&avx512::kKernels);
  if (has_avx_vnni()) sets.push_back(&avxvnni::kKernels);
  if (has_avx2()) sets.push_back(&avx2::kKernels);
#endif
  sets.push_back(&portable::kKernels);
  return sets;
}

const Kernels& choose_kernels(std::string_view name) {
  std::string names = "auto";
  for (const Kernels* set : runnable_kernels()) {
    if (name == "auto" || name == set->name) return *set;
    names += fmt::format(", {}", set->name);
  }
  fail<UsageError>("--isa: this processor has no kernel set {}; choose from {}", quote(name), names);
}

}  // namespace tandem::cpu
