#pragma once

#include <random>
#include <string>
#include <vector>

#include "compute/ops/device.h"

/// Compares a device's kernels with another's, on small random problems.
namespace tandem::checks {

/// A few steps, each with inputs of its own, so that their errors do not add up.
struct Check {
  struct Result {
    std::string name;
    ops::BufferId buffer;
    double tolerance;  ///< For the error of any row, relative to the row's length.
  };

  /// Rows that follow those of the earlier passes.
  struct Pass {
    size_t rows;
    bool is_comb = false;  ///< All but the first are its children, and it is kept with the last.
    bool selects = false;  ///< Only every third wants logits.
  };

  static constexpr size_t kTokens = 37;  ///< An embedding table needs as many rows.

  ops::Program program{.buffer_widths = {0}};
  ops::KvTypes kv_types;
  std::vector<Result> results;
  std::vector<Pass> passes;
  std::mt19937 random{1};

  /// Every pass fills it with random values.
  ops::BufferId buffer(size_t width);
  ops::BufferId result(std::string name, size_t width, double tolerance);
  ops::Matrix random_matrix(quant::Type type, size_t rows, size_t columns, size_t experts = 1);
  ops::MatrixId matrix(quant::Type type, size_t rows, size_t columns, size_t experts = 1);
  ops::RmsNorm norm(size_t width);
};

struct Finding {
  std::string name;
  double error = 0;  ///< The worst, which may be NaN.
  double tolerance = 0;

  bool passes() const { return error <= tolerance; }
};

std::vector<Finding> compare(const Check& check, ops::Device& trusted, ops::Device& tested);

/// Every step, weight type and KV type.
std::vector<Check> all_checks();

/// Those for the steps, types and head sizes of one program.
std::vector<Check> checks_for(const ops::Program& program, ops::KvTypes kv_types);

/// Runs the latter. A kernel that disagrees is a DeviceFault.
void self_test(const ops::Program& program, ops::KvTypes kv_types, ops::Device& trusted, ops::Device& tested);

}  // namespace tandem::checks
