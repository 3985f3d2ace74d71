#pragma once

#include <atomic>
#include <memory>
#include <set>
#include <vector>

#include "base/os/memory.h"
#include "compute/ops/device.h"
#include "runtime/exec/expert_offloader.h"
#include "runtime/plan/partition.h"

namespace tandem::exec {

/// Runs a program across devices, by a partition's actions. A page or a state is the parts' bytes, concatenated.
///
/// After a DeviceFault nothing on the devices can be trusted, so every later run or read throws it again. A write
/// leaves its fault for the next run, which has requests to fail with it.
class SplitExecutor final : public ops::Executor {
 public:
  struct Member {
    std::unique_ptr<ops::Part> part;  ///< Null if the device is unused.
    uint64_t page_bytes = 0;
    uint64_t state_bytes = 0;
    plan::SlotPlan slots;
  };

  SplitExecutor(const plan::Partition& partition, const ops::Capacity& capacity, std::vector<Member> members,
                size_t rows_to_stream);

  bool run(const ops::Batch& batch, const std::function<bool()>& abandon) override;
  void accept(const ops::Span& span, ops::Path path) override;
  std::span<const float> logits(size_t index) const override;
  void read_page(ops::PageId page, std::span<std::byte> out) const override;
  void write_page(ops::PageId page, std::span<const std::byte> bytes) override;
  void write_state(size_t slot, std::span<const std::byte> snapshot) override;

  OffloadCounts offload_counts() const;

 private:
  /// One device's copy of the batch, whose snapshots point to that device's piece of each state.
  struct OwnBatch {
    ops::Batch batch;
    std::vector<ops::Snapshot> snapshots;
  };

  template <class Byte, class Visit>
  void for_each_piece(std::span<Byte> whole, uint64_t Member::* size, const Visit& visit) const;
  template <class Work>
  void attempt(const Work& work);
  void throw_any_fault() const;
  void begin(const ops::Batch& batch);
  bool run_actions(const ops::Batch& batch, const std::function<bool()>& abandon);
  void transfer(const plan::Transfer& transfer, size_t rows);
  void fill_caches();

  const plan::Partition& partition_;
  std::vector<Member> members_;
  Region scratch_;
  std::vector<OwnBatch> batches_;
  std::vector<std::unique_ptr<ExpertOffloader>> offloaders_;  ///< For each device. Null if it offloads none.
  std::vector<ops::HostRows> in_transit_;
  std::set<const InputFile*> mapped_files_;  ///< The files whose weights are read in place at each use.
  std::string fault_;
  std::atomic<bool> has_fault_ = false;
};

}  // namespace tandem::exec
