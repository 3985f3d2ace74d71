#include "base/os/cpu_features.h"

#include <sys/auxv.h>

bool tandem::has_arm_dot_products() {
#if defined(__aarch64__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}
