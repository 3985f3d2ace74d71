#pragma once

#include <map>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "compute/cpu/buffer.h"
#include "compute/cpu/pages.h"
#include "compute/ops/device.h"

namespace tandem::cpu {

/// Runs ops::EmbedNgrams. The table is read from its file row by row, so it takes no memory of this process. A page
/// holds the token ids as [cache][token].
class NgramLookup {
 public:
  NgramLookup(const ops::Program& program, size_t max_rows, ThreadPool& threads, Arena& arena);

  uint64_t page_bytes() const { return offsets_.size() * ops::kPageTokens * sizeof(Token); }

  void begin_batch(PagePool pool) { pool_ = pool; }
  /// It must come before any ops::SelectRows.
  void run(const ops::EmbedNgrams& step, const Buffer& out, std::span<const ops::Row> rows,
           std::span<const ops::RowPlace> places);
  /// Moves the ids of accepted draft tokens to the slots that follow the past.
  void compact_path(const ops::Span& span, ops::Path path) const;

 private:
  struct ThreadScratch {
    Token* latest;
    std::byte* row;
  };

  Token& token_at(uint64_t offset, const ops::Span& span, size_t slot) const {
    return reinterpret_cast<Token*>(pool_.page_of(span, slot) + offset)[slot % ops::kPageTokens];
  }

  ThreadPool& threads_;
  std::map<ops::CacheId, uint64_t> offsets_;  ///< Within a page.
  PagePool pool_;
  uint64_t* file_offsets_ = nullptr;  ///< Of the table's row, for each row of the batch and each head.
  std::vector<ThreadScratch> scratch_;
};

}  // namespace tandem::cpu
