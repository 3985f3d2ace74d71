#pragma once

#include "compute/cpu/kernels.h"
#include "compute/cpu/kernels/vector_math.h"

namespace tandem::cpu::TANDEM_ISA {

/// How many bytes ahead to prefetch: enough to cover the latency of memory.
inline constexpr size_t kPrefetchDistance = size_t{7} * 1024;

/// The prefetch distance for bytes that were fetched a whole round of streams ago, and have since left L1 for L2.
inline constexpr size_t kSecondLevelDistance = 1536;

/// How far ahead of a single stream to prefetch one line of each slab, so that its page is in the TLB in time. Without
/// huge pages, as on Windows, that gains up to 3% in decoding.
inline constexpr size_t kPageWalkDistance = size_t{32} * 1024;

/// Prefetches a cache line from each stream in turn. A run of lines from each measures slower than a single stream.
template <size_t Bytes, size_t Streams = 1>
TANDEM_INLINE void prefetch(const std::byte* first, size_t gap = 0) {
#pragma GCC unroll 16
  for (size_t i = 0; i < Bytes; i += kCacheLine) {
#pragma GCC unroll 4
    for (size_t stream = 0; stream < Streams; ++stream) __builtin_prefetch(first + stream * gap + i);
  }
}

/// Prefetches a slab of each panel to the second-level cache, a little with each token. A burst would stall on memory.
struct SpreadPrefetch {
  const std::byte* first;
  size_t panel_bytes;
  size_t bytes_per_token;
  size_t due = 0;
  size_t done = 0;

  template <size_t Panels>
  TANDEM_INLINE void advance(size_t tokens) {
    for (due += tokens * bytes_per_token; done < due; done += kCacheLine) {
      for (size_t p = 0; p < Panels; ++p) __builtin_prefetch(first + p * panel_bytes + done, 0, 2);
    }
  }
};

/// What to prefetch while working on the slab at `offset`, on into the following panel.
TANDEM_INLINE const std::byte* slab_ahead(const PanelProduct& product, size_t offset, size_t slab_bytes,
                                          size_t panel_bytes) {
  const size_t ahead = offset + smaller(slab_bytes < kPrefetchDistance ? kPrefetchDistance : slab_bytes, panel_bytes);
  return ahead < panel_bytes ? product.panel + ahead : product.upcoming.panel + (ahead - panel_bytes);
}

}  // namespace tandem::cpu::TANDEM_ISA
