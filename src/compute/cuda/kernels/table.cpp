// All kernels, compiled by nvcc for the product and by the host's compiler for the simulator.

#include "compute/cuda/kernels/table.h"

#include <array>

#include "compute/cuda/kernels/attend_few.h"
#include "compute/cuda/kernels/attend_tiles.h"
#include "compute/cuda/kernels/delta_net.h"
#include "compute/cuda/kernels/multiply_few.h"
#include "compute/cuda/kernels/multiply_tiles.h"
#include "compute/cuda/kernels/routing.h"
#include "compute/cuda/kernels/rows.h"
#include "compute/cuda/kernels/store_kv.h"

namespace tandem::cuda {
namespace {

template <class Arguments>
Kernel describe() {
  using Code = kernels::Code<Arguments>;
  static_assert(sizeof(typename Code::Shared) <= size_t{64} * 1024, "sm_75 has no more");
  return {Code::kName, kernels::entry_of<Arguments, Code>(), Code::kMostThreads, sizeof(typename Code::Shared)};
}

template <class... Arguments>
auto describe_all(const std::variant<Arguments...>* /*list*/) {
  return std::array{describe<Arguments>()...};
}

}  // namespace

std::span<const Kernel> all_kernels() {
  static const auto table = describe_all(static_cast<const Launch*>(nullptr));
  return table;
}

}  // namespace tandem::cuda
