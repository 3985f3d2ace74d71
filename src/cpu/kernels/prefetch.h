#pragma once

#include "cpu/kernels.h"
#include "cpu/kernels/simd.h"

namespace tandem::cpu::TANDEM_ISA {

/// What to prefetch while working on the slab at `offset`: far enough ahead to cover the latency of memory, and on
/// into the following panel.
TANDEM_INLINE const std::byte* slab_ahead(const PanelProduct& product, size_t offset, size_t slab_bytes,
                                          size_t panel_bytes) {
  const size_t ahead = offset + slab_bytes;
  return ahead < panel_bytes ? product.panel + ahead : product.following;
}

}  // namespace tandem::cpu::TANDEM_ISA
