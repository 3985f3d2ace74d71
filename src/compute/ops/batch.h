#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/token.h"

namespace tandem::ops {

/// KV lives in pages of this many tokens. A page holds every layer.
inline constexpr size_t kPageTokens = 32;
using PageId = uint32_t;

/// One token's place in a batch. Its content and its rotary position are its own to set. Its KV slot and what it may
/// attend to follow from its place in its span, whatever those two are.
struct Row {
  /// In place of a token: the row's embedding is in Batch::inputs.
  static constexpr Token kFromInputs = -1;

  Token token = 0;
  size_t subtree_end = 0;  ///< One past the last row that descends from this one, counted within the span.
  bool wants_logits = false;
  std::optional<uint32_t> rope_position;  ///< Empty: the row's index in its sequence.
};

/// Asks for a copy of a span's recurrent state as it is after its first `rows` rows.
struct Snapshot {
  size_t rows = 0;
  std::byte* destination = nullptr;  ///< Host memory of Footprint::state bytes.
};

/// One sequence's share of a batch. Its rows are a tree in pre-order: row i sees the past, and each row j of the span
/// with j <= i < subtree_end[j]. Its index is past_length plus its depth, and its KV goes to slot past_length + i.
struct Span {
  size_t first_row = 0;
  size_t row_count = 0;
  size_t past_length = 0;
  std::span<const PageId> pages;  ///< Covers the past and the rows.

  /// Its rows are guesses, which leave recurrent state alone until Executor::keep() names some. Such spans lie within
  /// a batch's first Capacity::draft_rows.
  bool is_draft = false;

  // For a program with recurrent layers, in which only a tentative span may branch.
  size_t state_slot = 0;                ///< Holds the state after the past, unless that is empty, and is advanced.
  std::span<const Snapshot> snapshots;  ///< In the order of their rows.
};

/// Which rows of a chain want logits.
enum class Logits { None, Last, All };

struct Batch {
  std::vector<Row> rows;
  std::vector<Span> spans;
  std::span<float> inputs;         ///< Every row's values for Program::input. Empty if all rows are tokens.
  std::span<float> hidden_states;  ///< If not empty, it receives the rows of Program::hidden_output.

  void clear();

  /// Adds a span in which each token follows the one before.
  Span& add_chain(std::span<const Token> tokens, size_t past_length, std::span<const PageId> pages, Logits logits);
};

/// What follows from a row's place in its span's tree.
struct RowPlace {
  static constexpr size_t kNoParent = SIZE_MAX;

  const Span* span = nullptr;
  size_t index = 0;           ///< How many tokens precede the row in its sequence. The causal mask goes by this.
  size_t slot = 0;            ///< Where its KV is stored. Beyond the index only on a branch of a draft tree.
  size_t parent = kNoParent;  ///< Counted within the batch.
  size_t rope_position = 0;

  /// Whether the row sees exactly the slots up to its own.
  bool on_chain() const { return index == slot; }
};

/// Fills `places` with an entry for each row.
void place_rows(const Batch& batch, std::vector<RowPlace>& places);

/// Rows in order, each the child of the one before.
using Path = std::span<const uint32_t>;

/// The paths from root to leaf in a batch's tentative spans. Recurrent layers run each from a copy of the state.
struct Branches {
  struct Branch {
    const Span* span;
    size_t first, count;  ///< In `rows`.
  };

  std::vector<Branch> list;
  std::vector<uint32_t> rows;  ///< Counted within the batch.
  size_t end_row = 0;          ///< Of the last tentative span.

  /// A broom has the most: half of its rows in the handle, and half as leaves.
  static size_t most_rows(size_t draft_rows) { return (draft_rows + 1) * (draft_rows + 1) / 4; }

  void find(std::span<const RowPlace> places);
  Path path(const Branch& branch) const { return Path(rows).subspan(branch.first, branch.count); }
};

}  // namespace tandem::ops
