#include "cpu/kernels/entry_points.h"
#include "cpu/kernels/float_tile.h"
#include "cpu/kernels/prefetch.h"
#include "cpu/pack.h"

namespace tandem::cpu::TANDEM_ISA {
namespace {

/// Calls `prepare(first_column, strip_product)` to point each slab's product at its weights.
template <class Element, class Prepare>
void multiply_slabs(const PanelProduct& product, const Prepare& prepare) {
  const std::byte* activations = product.activations;
  for (size_t first = 0; first < product.columns; first += kSlabColumns, activations += product.slab_stride) {
    StripProduct strip{.length = smaller(kSlabColumns, product.columns - first),
                       .x = reinterpret_cast<const float*>(activations),
                       .x_stride = kSlabColumns,
                       .sums = product.sums,
                       .sums_stride = kPanelRows};
    prepare(first, strip);
    multiply_strip<Element>(strip, product.tokens);
  }
}

template <class Element>
void multiply_plain(const PanelProduct& product) {
  constexpr size_t kColumnBytes = kPanelRows * Element::kBytes;
  multiply_slabs<Element>(product, [&](size_t first, StripProduct& strip) {
    strip.strip = product.panel + first * kColumnBytes;
    strip.prefetch =
        slab_ahead(product, first * kColumnBytes, kSlabColumns * kColumnBytes, product.columns * kColumnBytes);
  });
}

void multiply_decoded(quant::Type type, const PanelProduct& product) {
  alignas(kCacheLine) float tile[kSlabColumns * kPanelRows];
  multiply_slabs<F32Element>(product, [&](size_t first, StripProduct& strip) {
    decode_slab(type, product.panel, product.columns, first, tile);
    strip.strip = strip.prefetch = reinterpret_cast<const std::byte*>(tile);
  });
}

}  // namespace

void multiply_floats(quant::Type type, const PanelProduct& product) {
  switch (type) {
    case quant::Type::F32: return multiply_plain<F32Element>(product);
    case quant::Type::F16: return multiply_plain<F16Element>(product);
    case quant::Type::BF16: return multiply_plain<Bf16Element>(product);
    default: return multiply_decoded(type, product);
  }
}

}  // namespace tandem::cpu::TANDEM_ISA
