#pragma once

#include <vector>

#include "compute/cuda/constants.h"
#include "compute/cuda/frame.h"
#include "compute/cuda/staging_buffer.h"

namespace tandem::cuda {

/// Launches the steps that write and read the KV pool, whose pages are [layer][KV head][keys, values].
class Attention {
 public:
  Attention(const ops::Program& program, const ops::Capacity& capacity, Constants& constants, Arena& arena);

  uint64_t page_bytes() const { return layer_.page_bytes; }
  void set_pool(std::byte* pool) { layer_.pool = pool; }

  void begin_batch(std::span<const ops::Span> spans, const Frame& frame, StagingBuffer& staging_buffer);
  void run(const ops::StoreKv& step, const Frame& frame) const;
  void run(const ops::Attend& step, const Frame& frame) const;
  /// Moves the KV of a path's rows to the slots of their positions.
  void straighten(const ops::Span& span, ops::Path path, Gpu& gpu) const;

 private:
  KvLayer layer(size_t index) const;
  HeadInput head_input(const float* values, const ops::RmsNorm& norm, const std::vector<float>& balance) const;
  /// As many as keep a large GPU busy. It depends on no length, so that a graph serves every step.
  uint32_t splits_for(uint64_t busy, uint64_t without_splits, uint32_t rows) const;

  const ops::Program& program_;
  const Constants& constants_;
  Heads heads_{};
  KvLayer layer_{};
  bool takes_halves_ = false;
  size_t partial_rows_ = 0;
  FindAngles angles_{};
  Partials partials_{};
  QueryTile* device_tiles_ = nullptr;
  std::vector<QueryTile> tiles_;
};

}  // namespace tandem::cuda
