#include "compute/ops/operands.h"

#include "base/overloaded.h"

namespace tandem::ops {

Operands operands_of(Step& step) {
  const Overloaded visitor{
      [](Embed& s) -> Operands { return {{s.out}, {s.out}}; },
      [](Normalise& s) -> Operands { return {{s.in}, {s.out}}; },
      [](Linear& s) {
        Operands operands{.inputs = {s.in}};
        for (Linear::Product& product : s.products) {
          if (product.accumulate) operands.inputs.push_back(product.out);
          operands.outputs.push_back(product.out);
          operands.matrices.push_back(&product.weights.matrix);
        }
        return operands;
      },
      [](GatedUp& s) -> Operands { return {{s.in}, {s.out}, {&s.gate.matrix, &s.up.matrix}}; },
      [](StoreKv& s) -> Operands { return {.inputs = {s.keys, s.values}, .cache = &s.cache}; },
      [](Attend& s) -> Operands { return {.inputs = {s.queries}, .outputs = {s.out}, .cache = &s.cache}; },
      [](Convolve& s) -> Operands { return {.inputs = {s.channels}, .outputs = {s.channels}, .cache = &s.cache}; },
      [](DeltaNet& s) -> Operands {
        return {.inputs = {s.channels, s.gates, s.betas, s.alphas}, .outputs = {s.out}, .cache = &s.cache};
      },
      [](Gate& s) -> Operands { return {{s.values, s.gate}, {s.values}}; },
      [](Route& s) -> Operands { return {{s.logits}, {s.out}}; },
      [](Experts& s) -> Operands { return {{s.in, s.choices, s.out}, {s.out}, {&s.gate, &s.up, &s.down}}; },
      [](ExpertsUp& s) -> Operands { return {{s.in, s.choices}, {s.out}, {&s.matrix}}; },
      [](Swish& s) -> Operands { return {{s.gate, s.up}, {s.gate}}; },
      [](ExpertsDown& s) -> Operands { return {{s.in, s.choices, s.out}, {s.out}, {&s.matrix}}; },
      [](SelectRows& s) -> Operands { return {s.buffers, s.buffers}; },
  };
  return std::visit(visitor, step);
}

}  // namespace tandem::ops
