#include "ops/work.h"

#include "base/overloaded.h"

namespace tandem::ops {

TokenWork work_per_token(const Program& program) {
  TokenWork work;
  double* macs = &work.row_macs;
  const auto count = [&](MatrixId id, size_t uses) {
    const Matrix& matrix = program.matrices[id];
    work.weight_bytes += static_cast<double>(matrix.row_bytes() * matrix.rows * uses);
    *macs += static_cast<double>(matrix.columns * matrix.rows * uses);
  };
  const Overloaded visitor{
      [&](const Linear& step) {
        for (const Linear::Product& product : step.products) count(product.weights.matrix, 1);
      },
      [&](const GatedUp& step) {
        for (const MatrixId id : {step.gate.matrix, step.up.matrix}) count(id, 1);
      },
      [&](const Experts& step) {
        for (const MatrixId id : {step.gate, step.up, step.down}) count(id, program.buffer_widths[step.choices] / 2);
      },
      [&](const Attend&) {
        work.macs_per_past_token += static_cast<double>(2 * program.attention.heads * program.attention.head_size);
      },
      [&](const SelectRows&) { macs = &work.logit_macs; },
      [](const auto&) {},
  };
  for (const Step& step : program.steps) std::visit(visitor, step);
  return work;
}

}  // namespace tandem::ops
