#pragma once

#include "cpu/kernels.h"
#include "cpu/kernels/simd.h"

namespace tandem::cpu::TANDEM_ISA {

/// Far enough to cover the latency of memory.
inline constexpr size_t kPrefetchDistance = size_t{7} * 1024;

/// What to prefetch while working on the slab at `offset`, on into the following panel.
TANDEM_INLINE const std::byte* slab_ahead(const PanelProduct& product, size_t offset, size_t slab_bytes,
                                          size_t panel_bytes) {
  const size_t ahead = offset + smaller(slab_bytes < kPrefetchDistance ? kPrefetchDistance : slab_bytes, panel_bytes);
  return ahead < panel_bytes ? product.panel + ahead : product.following + (ahead - panel_bytes);
}

}  // namespace tandem::cpu::TANDEM_ISA
