#pragma once

#include <span>

#include "base/token.h"

namespace tandem::sampling {

/// Limits which tokens may come next. It is called on the engine's thread, and may throw an Error.
class Constraint {
 public:
  virtual ~Constraint() = default;

  /// Asked of the token that was sampled freely.
  virtual bool allows(Token token) = 0;
  /// Called only after a refusal, for sampling again: sets the logit of each token not allowed to minus infinity.
  virtual void mask(std::span<float> logits) = 0;
  /// Told of each generated token, except one that ends the generation.
  virtual void accept(Token token) = 0;
};

}  // namespace tandem::sampling
