#include "runtime/exec/expert_cache.h"

namespace tandem::exec {

ExpertCache::ExpertCache(size_t slots, size_t keys) : places_(keys, by_age_.end()) {
  for (size_t slot = 0; slot < slots; ++slot) by_age_.push_back({slot});
}

void ExpertCache::touch(std::list<Entry>::iterator entry) {
  entry->last_step = step_;
  by_age_.splice(by_age_.end(), by_age_, entry);
}

std::optional<size_t> ExpertCache::use(size_t key, uint64_t arrived) {
  if (!holds(key) || places_[key]->upload >= arrived) return std::nullopt;
  touch(places_[key]);
  return places_[key]->slot;
}

std::optional<size_t> ExpertCache::admit(size_t key, uint64_t upload) {
  const auto entry = by_age_.begin();
  if (by_age_.empty() || entry->last_step == step_) return std::nullopt;
  if (entry->key) places_[*entry->key] = by_age_.end();
  entry->key = key;
  entry->upload = upload;
  places_[key] = entry;
  touch(entry);
  return entry->slot;
}

}  // namespace tandem::exec
