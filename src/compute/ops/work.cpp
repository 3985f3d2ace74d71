#include "compute/ops/work.h"

#include <cmath>

#include "base/overloaded.h"

namespace tandem::ops {
namespace {

/// Calls `on_matrix(matrix, experts used, for_logits)` and `on_attend(shape, for_logits)`, where `for_logits` says that
/// only the rows that want logits get that far.
template <class OnMatrix, class OnAttend>
void walk(const Program& program, const OnMatrix& on_matrix, const OnAttend& on_attend) {
  bool for_logits = false;
  const auto use = [&](MatrixId id, size_t used) {
    on_matrix(program.matrices[id], static_cast<double>(used), for_logits);
  };
  const Overloaded visitor{
      [&](const Linear& step) {
        for (const Linear::Product& product : step.products) use(product.weights.matrix, 1);
      },
      [&](const GatedUp& step) {
        for (const MatrixId id : {step.gate.matrix, step.up.matrix}) use(id, 1);
      },
      [&](const Experts& step) {
        for (const MatrixId id : {step.gate, step.up, step.down}) use(id, program.buffer_widths[step.choices] / 2);
      },
      [&](const ExpertsUp& step) { use(step.matrix, program.buffer_widths[step.choices] / 2); },
      [&](const ExpertsDown& step) { use(step.matrix, program.buffer_widths[step.choices] / 2); },
      [&](const Attend& step) { on_attend(std::get<AttentionShape>(program.caches[step.cache]), for_logits); },
      [&](const SelectRows&) { for_logits = true; },
      [](const auto&) {},
  };
  for (const Step& step : program.steps) std::visit(visitor, step);
}

}  // namespace

double TokenWork::macs(size_t rows, size_t past, bool wants_logits) const {
  const auto count = static_cast<double>(rows);
  const auto keys = static_cast<double>(past + rows);
  return count * (row_macs + row_macs_per_key * (keys - count / 2)) +
         (wants_logits ? logit_macs + logit_macs_per_key * keys : 0);
}

TokenWork work_per_token(const Program& program) {
  TokenWork work;
  for (const auto& [id, net] : program.caches_of<DeltaNetShape>())
    work.row_macs += static_cast<double>(3 * net.value_heads * net.key_size * net.value_size);
  walk(
      program,
      [&](const Matrix& matrix, double used, bool for_logits) {
        (for_logits ? work.logit_macs : work.row_macs) += static_cast<double>(matrix.columns * matrix.rows) * used;
      },
      [&](const AttentionShape& shape, bool for_logits) {
        (for_logits ? work.logit_macs_per_key : work.row_macs_per_key) +=
            static_cast<double>(2 * shape.heads * shape.head_size);
      });
  return work;
}

double weight_bytes_read(const Program& program, size_t rows, bool wants_logits) {
  double bytes = 0;
  walk(
      program,
      [&](const Matrix& matrix, double used, bool for_logits) {
        if (matrix.is_offloaded) return;
        const size_t users = !for_logits ? rows : wants_logits ? 1 : 0;
        const double passed_over = std::pow(1 - used / static_cast<double>(matrix.experts), static_cast<double>(users));
        bytes += static_cast<double>(matrix.bytes()) * (1 - passed_over);
      },
      [](const AttentionShape&, bool) {});
  return bytes;
}

}  // namespace tandem::ops
