#include "engine/cache/state_slots.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace tandem::cache {

using ops::kPageTokens;

// Low slots go first, so memory is touched only as far as it is needed.
StateSlots::StateSlots(PageCache& pages, size_t slots) : pages_(pages), free_(slots) {
  std::iota(free_.rbegin(), free_.rend(), 0);
}

size_t StateSlots::take() {
  if (free_.empty()) drop_parked();
  TANDEM_CHECK(!free_.empty());
  const size_t slot = free_.back();
  free_.pop_back();
  return slot;
}

void StateSlots::park(size_t slot, const Prefix& computed, PageTable& table) {
  Parked& parked =
      parked_.emplace_back(Parked{.slot = slot, .tokens = computed.size(), .hash = PrefixHasher().hash(computed)});
  if (computed.size() % kPageTokens == 0) return;
  const auto partial = table.pages.begin() + static_cast<ptrdiff_t>(computed.size() / kPageTokens);
  parked.partial_page.pages = {*partial};
  table.pages.erase(partial);
}

std::optional<StateSlots::Resumed> StateSlots::resume(const Prefix& prefix, PageTable& table) {
  if (parked_.empty()) return std::nullopt;
  const size_t whole_pages = pages_.find(prefix).size();
  PrefixHasher hasher;
  const auto usable_length = [&](const Parked& parked) {
    const size_t length = parked.tokens;
    const bool is_usable = length <= prefix.size() && length / kPageTokens <= whole_pages &&
                           hasher.hash(prefix.first(length)) == parked.hash;
    return is_usable ? length : 0;
  };
  const auto best = std::ranges::max_element(parked_, {}, usable_length);
  const Resumed resumed{best->slot, usable_length(*best)};
  if (resumed.tokens == 0) return std::nullopt;
  pages_.reuse(table, prefix.first(resumed.tokens));
  std::ranges::copy(best->partial_page.pages, std::back_inserter(table.pages));
  parked_.erase(best);
  return resumed;
}

bool StateSlots::reserve(PageTable& table, size_t tokens) {
  while (!pages_.reserve(table, tokens)) {
    if (!drop_parked()) return false;
  }
  return true;
}

bool StateSlots::drop_parked() {
  if (parked_.empty()) return false;
  pages_.release(parked_.front().partial_page);
  free_.push_back(parked_.front().slot);
  parked_.pop_front();
  return true;
}

size_t StateSlots::parked_pages() const {
  return static_cast<size_t>(
      std::ranges::count_if(parked_, [](const Parked& parked) { return !parked.partial_page.pages.empty(); }));
}

}  // namespace tandem::cache
