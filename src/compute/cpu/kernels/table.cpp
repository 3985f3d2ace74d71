#include "compute/cpu/kernels/entry_points.h"
#include "compute/cpu/kernels/simd.h"

#define TANDEM_QUOTE(word) #word
#define TANDEM_TEXT_OF(macro) TANDEM_QUOTE(macro)

namespace tandem::cpu::TANDEM_ISA {

namespace {

void multiply_on(Units units, quant::Type type, const PanelProduct& product) {
  __builtin_memset(product.sums, 0, product.panels * product.tokens * kPanelRows * sizeof(float));
  if (multiply_slab_scaled(type, product, units) || multiply_group_scaled(type, product, units) ||
      multiply_grids(type, product, units))
    return;
  multiply_floats(type, product);
}

void multiply(quant::Type type, const PanelProduct& product) {
  if (kTilePanels == 1 || product.panels == 1 || product.tokens > kFewTokens)
    return multiply_on(Units::Vector, type, product);
  PanelProduct first = product, second = product;
  first.panels = second.panels = 1;
  second.panel = first.upcoming.panel = product.panel + kPanelRows * quant::bytes_for(type, product.columns);
  second.sums += product.tokens * kPanelRows;
  multiply_on(Units::Vector, type, first);
  multiply_on(Units::Vector, type, second);
}

static_assert(kTilePanels <= kMostPanels);

constexpr Kernels kTable{
    .name = TANDEM_TEXT_OF(TANDEM_ISA),
    .arithmetic = TANDEM_TEXT_OF(TANDEM_ARITHMETIC),
    .tile_panels = kTilePanels,
    .multiply = multiply,
    .encode = TANDEM_BASE_ISA::encode,
    .gate = gate,
    .scatter_add = scatter_add,
    .normalise = normalise,
    .layer_norm = layer_norm,
    .gelu = gelu,
    .attend_span = attend_span,
    .exponentiate = exponentiate,
    .narrow = narrow,
    .hadamard = TANDEM_BASE_ISA::hadamard,
    .attend = attend,
    .blend = blend,
    .scale_by_sigmoid = scale_by_sigmoid,
    .score_blocks = score_blocks,
    .scale = scale_values,
    .soft_cap = soft_cap,
    .add_scaled = add_scaled,
    .mix_streams = mix_streams,
    .convolve = convolve,
    .apply_delta_rule = apply_delta_rule,
    .read_memory = read_memory,
    .multiply_in_registers = multiply_in_registers,
};

}  // namespace

extern const Kernels kKernels = kTable;

#if TANDEM_AMX
static void multiply_with_amx(quant::Type type, const PanelProduct& product) {
  if (product.tokens < kAmxTokens) return multiply(type, product);
  multiply_on(Units::Amx, type, product);
  amx_release();
}

extern constinit const Kernels kAmxKernels = [] {
  Kernels kernels = kTable;
  kernels.name = "amx";
  kernels.multiply = multiply_with_amx;
  return kernels;
}();
#endif

}  // namespace tandem::cpu::TANDEM_ISA
