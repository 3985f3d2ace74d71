#pragma once

#include <map>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "compute/cpu/buffer.h"
#include "compute/cpu/kernels.h"
#include "compute/ops/device.h"

namespace tandem::cpu {

/// Runs the steps that advance recurrent state. They go token by token in prefill too, since the chunked form saves no
/// arithmetic on a CPU and would make the bits depend on where batches end.
///
/// A state is floats: for each layer, each filter's last inputs, then each value head's matrix. Draft rows run on a
/// copy of the state, and log their inputs, which are far smaller than a state. replay() advances the state over the
/// accepted ones.
class Recurrence {
 public:
  Recurrence(const ops::Program& program, const ops::Capacity& capacity, const Kernels& kernels, ThreadPool& threads,
             Arena& arena);

  uint64_t state_bytes() const { return state_floats_ * sizeof(float); }

  void begin_batch(std::span<const ops::Span> spans, std::span<const ops::RowPlace> places, std::byte* states);
  void run(const ops::Convolve& step, std::span<const Buffer> buffers);
  void run(const ops::DeltaNet& step, std::span<const Buffer> buffers);
  void replay(const ops::Span& span, ops::Path path, std::span<const Buffer> buffers);

 private:
  struct ThreadScratch {
    float *queries, *keys, *values, *decays, *betas, *gate, *piece;
  };

  struct Layer : ops::RecurrentLayer {
    size_t padded_value_size, head_floats;
    size_t history_offset, heads_offset;  ///< Within a state, in floats.
    std::vector<float> key_scales, query_scales;
    Buffer channels, betas, alphas;  ///< The logs of draft rows' inputs.
  };

  /// Calls `advance(piece, rows)` for all rows of a span, where `piece` is `floats` floats of its state, and copies
  /// that piece to each snapshot on the way.
  template <class Advance>
  void walk(const ops::Span& span, size_t first_float, size_t floats, size_t thread, const Advance& advance) const;
  void advance_head(const Layer& layer, std::span<const Buffer> buffers, size_t index, float* state, ops::Path rows,
                    const ThreadScratch& scratch) const;

  const Kernels& kernels_;
  ThreadPool& threads_;
  std::map<ops::CacheId, Layer> layers_;
  size_t state_floats_ = 0;
  std::vector<ThreadScratch> scratch_;
  std::vector<uint32_t> counting_;  ///< 0, 1, 2 and so on: the path of any chain.
  ops::Branches branches_;
  std::span<const ops::Span> spans_;
  std::byte* states_ = nullptr;
};

}  // namespace tandem::cpu
