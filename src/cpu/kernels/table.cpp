#include "cpu/kernels/entry_points.h"

namespace tandem::cpu::TANDEM_ISA {

static void multiply(quant::Type type, const PanelProduct& product) {
  __builtin_memset(product.sums, 0, product.tokens * kPanelRows * sizeof(float));
  if (!multiply_slab_scaled(type, product) && !multiply_group_scaled(type, product)) multiply_floats(type, product);
}

extern const Kernels kKernels{
    .name = TANDEM_ISA_NAME,
    .multiply = multiply,
    .encode = encode,
    .gate = gate,
    .scatter_add = scatter_add,
    .normalise = normalise,
    .exponentiate = exponentiate,
    .narrow = narrow,
    .hadamard = hadamard,
    .attend = attend,
    .scale_by_sigmoid = scale_by_sigmoid,
    .convolve = convolve,
    .apply_delta_rule = apply_delta_rule,
    .read_memory = read_memory,
    .multiply_in_registers = multiply_in_registers,
};

}  // namespace tandem::cpu::TANDEM_ISA
