#include "runtime/exec/split_executor.h"

#include <algorithm>

#include "base/error.h"
#include "base/overloaded.h"

namespace tandem::exec {

SplitExecutor::SplitExecutor(const plan::Partition& partition, const ops::Capacity& capacity,
                             std::vector<Member> members, size_t rows_to_stream)
    : partition_(partition),
      members_(std::move(members)),
      scratch_(partition.transfer_bytes(capacity.rows), "transfers between devices"),
      batches_(members_.size()),
      offloaders_(members_.size()) {
  for (const ops::Matrix& matrix : partition.parts[plan::kHost].matrices) {
    if (matrix.tensor.file->is_mapped()) mapped_files_.insert(matrix.tensor.file.get());
  }
  for (size_t gpu = plan::kHost + 1; gpu < members_.size(); ++gpu) {
    if (std::ranges::none_of(partition.parts[gpu].matrices, &ops::Matrix::is_offloaded)) continue;
    offloaders_[gpu] = std::make_unique<ExpertOffloader>(
        ExpertOffloader::Side{partition.parts[plan::kHost], *members_[plan::kHost].part},
        ExpertOffloader::Side{partition.parts[gpu], *members_[gpu].part}, members_[gpu].slots, rows_to_stream,
        std::span(scratch_.as<float>(), scratch_.size() / sizeof(float)));
  }
}

template <class Work>
void SplitExecutor::attempt(const Work& work) {
  try {
    if (!has_fault_) work();
  } catch (const ops::DeviceFault& fault) {
    fault_ = fault.what();
    has_fault_ = true;
  }
}

void SplitExecutor::throw_any_fault() const {
  if (has_fault_) throw ops::DeviceFault(fault_);
}

bool SplitExecutor::run(const ops::Batch& batch, const std::function<bool()>& abandon) {
  bool is_whole = false;
  attempt([&] {
    begin(batch);
    is_whole = run_actions(batch, abandon);
    fill_caches();
    for (const Member& member : members_) {
      if (member.part) member.part->finish();
    }
  });
  throw_any_fault();
  for (const InputFile* file : mapped_files_) file->require_unchanged();
  return is_whole;
}

void SplitExecutor::begin(const ops::Batch& batch) {
  uint64_t offset = 0;
  for (size_t device = 0; device < members_.size(); offset += members_[device++].state_bytes) {
    if (!members_[device].part) continue;
    auto& [own, snapshots] = batches_[device];
    own = batch;
    snapshots.clear();
    for (const ops::Span& span : batch.spans) {
      for (const auto& [rows, destination] : span.snapshots) snapshots.push_back({rows, destination + offset});
    }
    std::span<const ops::Snapshot> left = snapshots;
    for (ops::Span& span : own.spans) {
      span.snapshots = left.first(span.snapshots.size());
      left = left.subspan(span.snapshots.size());
    }
    members_[device].part->begin(own);
  }
}

bool SplitExecutor::run_actions(const ops::Batch& batch, const std::function<bool()>& abandon) {
  const auto logit_rows = static_cast<size_t>(std::ranges::count_if(batch.rows, &ops::Row::wants_logits));
  ExpertOffloader* offloader = nullptr;
  bool goes_on = true;
  for (const plan::Action& action : partition_.actions) {
    const size_t rows = action.is_for_logits ? logit_rows : batch.rows.size();
    if (rows == 0) break;
    std::visit(Overloaded{[&](const plan::RunSegment& run) {
                            goes_on = members_[run.device].part->run_segment(run.segment, abandon);
                          },
                          [&](const plan::Transfer& what) { transfer(what, rows); },
                          [&](const plan::StartExperts& what) {
                            fill_caches();
                            offloader = offloaders_[what.gpu].get();
                            offloader->start(what, rows);
                          },
                          [&](plan::JoinExperts) { offloader->join(); },
                          [&](const plan::WriteInputs& what) {
                            members_[what.device].part->write({what.buffer, batch.inputs});
                          },
                          [&](const plan::ReadHiddenStates& what) {
                            if (batch.hidden_states.empty()) return;
                            const size_t count = rows * partition_.parts[what.device].buffer_widths[what.buffer];
                            TANDEM_CHECK(count <= batch.hidden_states.size());
                            const ops::HostRows destination{what.buffer, batch.hidden_states.first(count)};
                            members_[what.device].part->read({&destination, 1});
                          }},
               action.what);
    if (!goes_on) break;
  }
  return goes_on;
}

void SplitExecutor::accept(const ops::Span& span, ops::Path path) {
  TANDEM_CHECK(span.is_draft && !path.empty() && path.back() < span.row_count);
  std::vector<ops::Snapshot> snapshots(span.snapshots.begin(), span.snapshots.end());
  ops::Span own = span;
  own.snapshots = snapshots;
  for (const Member& member : members_) {
    if (member.part) attempt([&] { member.part->accept(own, path); });
    for (ops::Snapshot& snapshot : snapshots) snapshot.destination += member.state_bytes;
  }
  throw_any_fault();
}

void SplitExecutor::transfer(const plan::Transfer& transfer, size_t rows) {
  in_transit_.clear();
  auto* next = scratch_.as<float>();
  for (const ops::BufferId id : transfer.buffers) {
    const size_t count = rows * partition_.parts[transfer.to].buffer_widths[id];
    in_transit_.push_back({id, {next, count}});
    next += count;
  }
  members_[transfer.from].part->read(in_transit_);
  for (const ops::HostRows& source : in_transit_) members_[transfer.to].part->write(source);
}

void SplitExecutor::fill_caches() {
  for (const auto& offloader : offloaders_) {
    if (offloader) offloader->fill_cache();
  }
}

std::span<const float> SplitExecutor::logits(size_t index) const {
  return members_[partition_.logits_device].part->logits(index);
}

template <class Byte, class Visit>
void SplitExecutor::for_each_piece(std::span<Byte> whole, uint64_t Member::* size, const Visit& visit) const {
  for (const Member& member : members_) {
    TANDEM_CHECK(member.*size <= whole.size());
    if (member.*size > 0) visit(*member.part, whole.first(member.*size));
    whole = whole.subspan(member.*size);
  }
  TANDEM_CHECK(whole.empty());
}

void SplitExecutor::read_page(ops::PageId page, std::span<std::byte> out) const {
  throw_any_fault();
  for_each_piece(out, &Member::page_bytes, [&](const ops::Part& part, auto piece) { part.read_page(page, piece); });
}

void SplitExecutor::write_page(ops::PageId page, std::span<const std::byte> bytes) {
  attempt([&] {
    for_each_piece(bytes, &Member::page_bytes, [&](ops::Part& part, auto piece) { part.write_page(page, piece); });
  });
}

void SplitExecutor::write_state(size_t slot, std::span<const std::byte> snapshot) {
  attempt([&] {
    for_each_piece(snapshot, &Member::state_bytes, [&](ops::Part& part, auto piece) { part.write_state(slot, piece); });
  });
}

OffloadCounts SplitExecutor::offload_counts() const {
  OffloadCounts total;
  for (const auto& offloader : offloaders_) {
    if (!offloader) continue;
    total.cached += offloader->counts().cached;
    total.streamed += offloader->counts().streamed;
    total.on_host += offloader->counts().on_host;
  }
  return total;
}

}  // namespace tandem::exec
