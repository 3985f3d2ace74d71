#include "engine/disk_tier.h"

#include <algorithm>

namespace tandem::engine {
namespace {

using namespace std::chrono_literals;
using disk::Kind;
using ops::kPageTokens;

// Running streams wait for both.
constexpr auto kLoadingTime = 200ms;
constexpr auto kPatience = 250ms;

/// The writer's number for a state in the buffer.
constexpr size_t kStaged = SIZE_MAX;

uint64_t largest_entry(const exec::MemoryPlan& plan) { return std::max(plan.page_bytes, plan.state_bytes); }

}  // namespace

DiskTier::DiskTier(const CacheStorage& storage)
    : storage_(storage),
      buffer_(largest_entry(storage.plan), "the disk cache's buffer"),
      writer_(*storage.store, storage.shelf, largest_entry(storage.plan),
              [this](disk::Writer::Source source, std::byte* buffer) { return copy(source, buffer); }) {}

std::span<const std::byte> DiskTier::copy(disk::Writer::Source source, std::byte* buffer) {
  const auto [kind, number] = source;
  const std::span out(buffer, kind == Kind::Page ? storage_.plan.page_bytes : storage_.plan.state_bytes);
  if (kind == Kind::Page) {
    storage_.device.read_page(static_cast<ops::PageId>(number), out);
  } else {
    std::copy_n(number == kStaged ? buffer_.data() : storage_.checkpoints + number * out.size(), out.size(), buffer);
  }
  return out;
}

void DiskTier::begin_step() {
  load_deadline_ = Clock::time_point::max();
  patience_ = kPatience;
}

bool DiskTier::has_time_to_load() const { return Clock::now() < load_deadline_; }

disk::Entry DiskTier::entry_at(Sequence& sequence, Kind kind, size_t place) const {
  std::optional<cache::PrefixHasher>& hasher = sequence.holding().disk.hasher;
  if (!hasher) hasher.emplace(storage_.shelf.root);
  return {kind, place * kPageTokens, hasher->hash(sequence.prefix(place * kPageTokens))};
}

size_t DiskTier::count_pages(Sequence& sequence, size_t in_memory, size_t most) const {
  size_t count = in_memory;
  while (count < most && storage_.store->has(storage_.shelf, entry_at(sequence, Kind::Page, count + 1))) ++count;
  return count;
}

bool DiskTier::has_state(Sequence& sequence, size_t place) const {
  return storage_.store->has(storage_.shelf, entry_at(sequence, Kind::State, place));
}

bool DiskTier::load_page(Sequence& sequence, size_t place, ops::PageId page) {
  load_deadline_ = std::min(load_deadline_, Clock::now() + kLoadingTime);
  const std::span contents(stage(), storage_.plan.page_bytes);
  if (!storage_.store->read(storage_.shelf, entry_at(sequence, Kind::Page, place), contents)) return false;
  storage_.device.write_page(page, contents);
  return true;
}

std::span<const std::byte> DiskTier::load_state(Sequence& sequence, size_t place) {
  const std::span contents(stage(), storage_.plan.state_bytes);
  const bool is_whole = storage_.store->read(storage_.shelf, entry_at(sequence, Kind::State, place), contents);
  return is_whole ? contents : std::span<const std::byte>();
}

void DiskTier::save_pages(Sequence& sequence, std::span<const ops::PageId> path, bool computed) {
  if (!sequence.saves_to_disk()) return;
  DiskHolding& holding = sequence.holding().disk;
  for (; holding.saved < path.size(); ++holding.saved) {
    writer_.add({entry_at(sequence, Kind::Page, holding.saved + 1), path[holding.saved], holding.stamp, computed});
  }
}

void DiskTier::save_state(Sequence& sequence, const StateHolding::Claim& checkpoint, bool computed) {
  if (!sequence.saves_to_disk()) return;
  // A full store drops these long shots before the pages and the likelier checkpoints of the same request.
  const disk::Stamp stamp = sequence.holding().disk.stamp - (checkpoint.odds == cache::Odds::Low ? 1s : 0s);
  writer_.add({entry_at(sequence, Kind::State, checkpoint.place), checkpoint.slot.value_or(kStaged), stamp, computed});
}

std::byte* DiskTier::stage() {
  withdraw(Kind::State, kStaged);
  return buffer_.data();
}

void DiskTier::withdraw(Kind kind, size_t number) {
  const Clock::time_point start = Clock::now();
  writer_.withdraw({kind, number}, start + patience_);
  patience_ -= Clock::now() - start;
}

}  // namespace tandem::engine
