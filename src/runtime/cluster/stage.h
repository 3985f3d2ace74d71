#pragma once

#include "runtime/cluster/link.h"
#include "runtime/exec/runner.h"

namespace tandem::cluster {

/// A span, as it travels. The pages and the marks of all spans follow in arrays of their own.
struct SpanNote {
  uint64_t rows, past_length, pages, is_draft, state_slot, marks;
};

/// A snapshot, by the number of its checkpoint. Each rank keeps its own layers' share of every checkpoint.
struct Mark {
  uint64_t rows, checkpoint;
};

/// One rank's layers. It does what a message says, and passes it on; the last rank sends its results to rank 0.
///
/// | Topic   | Arrays                                                               |
/// | Batch   | rows, spans, pages, marks, and from a rank before, the activations   |
/// | Keep    | the index of a span of the last batch, a path, marks                 |
/// | Restore | a state slot and a checkpoint                                        |
/// | Result  | logits, and hidden states if the model's program taps them           |
class Stage {
 public:
  Stage(exec::Runner& runner, Link& link) : runner_(runner), link_(link) {}

  /// Returns false if `abandon` stopped a batch, which then goes no further.
  bool handle(Message message, const std::function<bool()>& abandon = {});

  /// For a rank other than 0: handles messages until rank 0 is done with the model.
  void follow();

 private:
  bool run(Message& message, const std::function<bool()>& abandon);
  std::vector<ops::Snapshot> snapshots_of(std::span<const Mark> marks);
  std::span<std::byte> checkpoint(size_t index);

  exec::Runner& runner_;
  Link& link_;
  ops::Batch batch_;
  std::vector<ops::PageId> pages_;
  std::vector<ops::Snapshot> snapshots_;
};

}  // namespace tandem::cluster
