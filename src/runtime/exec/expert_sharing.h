#pragma once

#include <map>
#include <optional>
#include <vector>

#include "compute/ops/device.h"
#include "runtime/exec/expert_cache.h"
#include "runtime/plan/gpu_fit.h"

namespace tandem::exec {

/// Counts pairs of a row and one of its chosen experts, by where they ran.
struct SharingCounts {
  uint64_t cached = 0;
  uint64_t streamed = 0;
  uint64_t on_host = 0;
};

/// Runs the experts that the host holds for one GPU. Every chosen expert runs, at once, in one of three places: on the
/// GPU from its cache, on the GPU after an upload if enough rows want it, or else on the host meanwhile.
class ExpertSharing {
 public:
  struct Side {
    const ops::Program& program;
    ops::Part& part;
  };

  /// An expert with at least `rows_to_stream` rows is uploaded. `scratch` is for a batch's inputs and two of its
  /// choices.
  ExpertSharing(Side host, Side gpu, const SlotPlan& slots, size_t rows_to_stream, std::span<float> scratch);

  /// Queues the GPU's share.
  void share(const ShareExperts& action, size_t rows);
  /// Runs the host's share, and queues its addition.
  void join();
  /// Uploads one expert that the last layer missed. Call it when the host would otherwise wait for the GPU.
  void fill_cache();

  const SharingCounts& counts() const { return counts_; }

 private:
  struct Miss {
    const ops::Experts* step;
    uint32_t expert;
    size_t key;
  };

  template <class Visit>
  void for_each_choice(const Visit& visit) const;
  /// Writes the choices with `targets_` in place of their experts, and returns how many have a target.
  size_t send_choices(ops::Part& part);
  void run_on_gpu(uint64_t& count);
  void stream(std::span<const uint32_t> experts);
  void upload(const ops::Experts& step, std::span<const uint32_t> experts, size_t first_slot);

  Side host_, gpu_;
  ops::ExpertOffloadHost& lender_;
  ops::ExpertOffloadGpu& borrower_;
  SlotPlan slots_;
  size_t rows_to_stream_;
  std::span<float> scratch_;
  size_t experts_;
  std::map<size_t, size_t> first_keys_;  ///< For each of the GPU's segments that borrows.
  ExpertCache cache_;
  uint64_t uploads_ = 0;
  size_t streams_ = 0;
  std::optional<Miss> miss_;
  SharingCounts counts_;

  // For the layer in hand.
  ShareExperts action_{};
  const ops::Experts* step_ = nullptr;  ///< The host's.
  std::span<float> values_, choices_, rewritten_;
  std::vector<uint32_t> rows_of_;  ///< For each expert that has yet to run.
  std::vector<float> targets_;
  std::vector<uint32_t> to_stream_;
};

}  // namespace tandem::exec
