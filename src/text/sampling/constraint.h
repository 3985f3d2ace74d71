#pragma once

#include <span>

#include "base/token.h"

namespace tandem::sampling {

/// Limits which tokens may come next. It is called on the engine's thread, and may throw an Error.
class Constraint {
 public:
  virtual ~Constraint() = default;

  /// Checks the token that was sampled without a mask, so that most steps never compute one.
  virtual bool allows(Token token) = 0;
  /// Sets the logit of each token not allowed to minus infinity. Called only after allows() has returned false.
  virtual void mask(std::span<float> logits) = 0;
  /// Advances past a generated token. Not called for one that ends the generation.
  virtual void accept(Token token) = 0;
};

}  // namespace tandem::sampling
