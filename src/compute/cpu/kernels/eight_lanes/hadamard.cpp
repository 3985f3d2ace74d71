#include "compute/cpu/kernels/entry_points.h"
#include "compute/cpu/kernels/simd.h"

namespace tandem::cpu::TANDEM_ISA {

void hadamard(float* values, size_t count, size_t block) {
  for (size_t i = 0; i < count; i += kLanes) {
    auto x = load<Floats>(values + i);
    x = Floats{x[1], x[0], x[3], x[2], x[5], x[4], x[7], x[6]} + x * Floats{1, -1, 1, -1, 1, -1, 1, -1};
    x = Floats{x[2], x[3], x[0], x[1], x[6], x[7], x[4], x[5]} + x * Floats{1, 1, -1, -1, 1, 1, -1, -1};
    store(values + i, Floats{x[4], x[5], x[6], x[7], x[0], x[1], x[2], x[3]} + x * Floats{1, 1, 1, 1, -1, -1, -1, -1});
  }
  for (size_t half = kLanes; half < block; half *= 2) {
    for (size_t first = 0; first < count; first += 2 * half) {
      for (float* low = values + first; low < values + first + half; low += kLanes) {
        const auto a = load<Floats>(low);
        const auto b = load<Floats>(low + half);
        store(low, a + b);
        store(low + half, a - b);
      }
    }
  }
}

}  // namespace tandem::cpu::TANDEM_ISA
