#pragma once

#include <span>
#include <vector>

#include "cpu/arena.h"
#include "cpu/kv_pages.h"
#include "cpu/rotations.h"
#include "ops/device.h"

namespace tandem::cpu {

/// The rows that steps work on.
struct ActiveRows {
  std::span<const ops::RowPlace> places;  ///< For every row of the batch.
  std::span<const size_t> indices;        ///< For each row of the buffers, its row of the batch.
};

/// Runs the steps that write and read the KV pool.
class Attention {
 public:
  Attention(const ops::Program& program, const ops::Capacity& capacity, const Kernels& kernels, ThreadPool& threads,
            Arena& arena);

  const KvLayout& layout() const { return layout_; }

  void begin_batch(std::span<const ops::RowPlace> places, std::byte* pool);
  void run(const ops::StoreKv& step, std::span<const Buffer> buffers, const ActiveRows& rows);
  void run(const ops::Attend& step, std::span<const Buffer> buffers, const ActiveRows& rows);

 private:
  /// Neighbouring buffer rows whose queries read the same keys together.
  struct Block {
    size_t first;
    size_t count;
  };

  struct ThreadScratch {
    float* queries;
    float* scores;
    uint32_t* visible;
    PartialAttention chunk, merged;
    std::byte* narrowed;
    std::byte* branch_pages;
  };

  void prepare_head(const float* in, const ops::RmsNorm& norm, size_t batch_row, float* out) const;
  void cut_into_blocks(const ActiveRows& rows);
  void attend(const ops::Attend& step, std::span<const Buffer> buffers, const ActiveRows& rows, Block block,
              size_t kv_head, const ThreadScratch& scratch) const;
  void find_pages(std::span<const ops::RowPlace> places, size_t row, size_t first_key, size_t layer, size_t kv_head,
                  std::byte* branch_pages, std::span<HeadPage> pages) const;

  const Kernels& kernels_;
  ThreadPool& threads_;
  ops::AttentionShape shape_;
  size_t group_;       ///< Query heads for each KV head.
  size_t block_rows_;  ///< The most rows in a block.
  KvLayout layout_;
  Rotations rotations_;
  std::byte* pool_ = nullptr;
  std::vector<Block> blocks_;
  std::vector<ThreadScratch> scratch_;
};

}  // namespace tandem::cpu
