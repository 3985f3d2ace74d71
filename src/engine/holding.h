#pragma once

#include <map>
#include <memory>
#include <vector>

#include "engine/cache/checkpoints.h"
#include "engine/cache/disk_store.h"
#include "engine/cache/page_cache.h"
#include "engine/speculation/subject.h"

/// What a running sequence has of the prompt cache. Places are counted in pages from the sequence's start.
namespace tandem::engine {

/// The places at which later prompts may leave a sequence.
using ForkPoints = std::map<size_t, cache::Odds>;

struct StateHolding {
  /// A checkpoint that the step in progress fills.
  struct Claim {
    size_t place = 0;
    cache::Odds odds = cache::Odds::Low;
    bool passing = false;
    std::optional<cache::Checkpoints::Slot> slot;  ///< Empty if it goes straight to the disk.
  };

  size_t slot = 0;
  ForkPoints forks;
  size_t lasting = 0;  ///< The place of its latest checkpoint that is meant to stay.
  size_t passing = 0;  ///< The place of the checkpoint that moves along with it, or 0.
  std::vector<Claim> claims;
  std::vector<ops::Snapshot> snapshots;  ///< One for each claim.
};

struct DiskHolding {
  std::optional<cache::PrefixHasher> hasher;
  disk::Stamp stamp;
  size_t saved = 0;         ///< Pages that have been given to the writer.
  size_t load_until = 0;    ///< What the disk is believed to have.
  size_t limit = SIZE_MAX;  ///< Nothing beyond it is tried again after a failure.
};

struct Holding {
  cache::Lease lease;
  StateHolding state;
  DiskHolding disk;
  std::unique_ptr<speculation::Subject> subject;
};

}  // namespace tandem::engine
