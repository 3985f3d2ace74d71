#pragma once

#include <span>
#include <vector>

namespace tandem::engine {

enum class Pooling { Mean, First, Last };

/// Pools a prompt's hidden states into one embedding.
class Pool {
 public:
  Pool(Pooling pooling, size_t tokens) : pooling_(pooling), tokens_(tokens) {}

  /// Adds a token's hidden state. A token that is computed again after preemption counts once.
  void add(size_t position, std::span<const float> hidden);
  std::vector<float> result() const;

 private:
  Pooling pooling_;
  size_t tokens_;
  size_t next_ = 0;
  std::vector<double> sum_;
};

}  // namespace tandem::engine
