#include "engine/pooling.h"

namespace tandem::engine {

void Pool::add(size_t position, std::span<const float> hidden) {
  if (position < next_) return;
  next_ = position + 1;
  if (pooling_ != Pooling::Mean && position != (pooling_ == Pooling::First ? 0 : tokens_ - 1)) return;
  sum_.resize(hidden.size());
  for (size_t i = 0; i < hidden.size(); ++i) sum_[i] += hidden[i];
}

std::vector<float> Pool::result() const {
  const double count = pooling_ == Pooling::Mean ? static_cast<double>(tokens_) : 1;
  std::vector<float> values;
  values.reserve(sum_.size());
  for (const double sum : sum_) values.push_back(static_cast<float>(sum / count));
  return values;
}

}  // namespace tandem::engine
