#pragma once

#include <optional>

namespace tandem::model {

enum class RopeScaling { None, Linear, Yarn };

/// The --rope-* and --yarn-* flags. Each one that is set replaces the file's value.
struct RopeOptions {
  std::optional<RopeScaling> scaling;
  std::optional<double> base;
  std::optional<double> factor;
  std::optional<double> original_context;
  std::optional<double> extrapolation;  ///< How much of YaRN's blend applies; 0 makes it linear.
  std::optional<double> attention_factor;
  std::optional<double> beta_fast;
  std::optional<double> beta_slow;
};

}  // namespace tandem::model
