#pragma once

#include <vector>

#include "cpu/workspace.h"
#include "ops/device.h"

namespace tandem::cpu {

class Executor final : public ops::Executor {
 public:
  Executor(const ops::Program& program, const ops::Capacity& capacity, const ops::Allocation& allocation,
           const Kernels& kernels, ThreadPool& threads, uint64_t scratch_bytes);

  bool run(const ops::Batch& batch, const std::function<bool()>& abandon) override;
  std::span<const float> logits(size_t index) const override;
  void read_page(ops::PageId page, std::span<std::byte> out) const override;
  void write_page(ops::PageId page, std::span<const std::byte> bytes) override;
  void write_state(size_t slot, std::span<const std::byte> snapshot) override;

  const Weights& weights() const { return weights_; }

 private:
  void check(const ops::Batch& batch) const;
  void embed(const ops::Embed& step, const ops::Batch& batch);
  void normalise(const ops::Normalise& step);
  void gate(const ops::Gate& step);
  void select_rows(const ops::SelectRows& step, const ops::Batch& batch);

  const ops::Program& program_;
  ops::Capacity capacity_;
  size_t pages_, state_slots_;
  const Kernels& kernels_;
  ThreadPool& threads_;
  Region scratch_;
  Arena arena_;
  Workspace workspace_;
  Region kv_pool_;
  Region states_;
  Weights weights_;
  std::vector<ops::RowPlace> places_;
  std::vector<size_t> active_;  ///< For each row of the buffers, its row of the batch.
};

}  // namespace tandem::cpu
