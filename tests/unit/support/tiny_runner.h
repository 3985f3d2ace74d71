#pragma once

#include <memory>

#include "base/log.h"
#include "cpu/device.h"
#include "cpu/isa.h"
#include "exec/runner.h"
#include "model/architectures.h"
#include "model/lower.h"

namespace tandem::test {

struct RunnerSetup {
  const cpu::Kernels* kernels = cpu::runnable_kernels().front();
  size_t threads = 1;
  size_t batch_rows = 512;
  size_t logit_rows = 512;
  size_t context = 1024;
  ops::KvTypes kv_types;
  model::RopeOptions rope;
  size_t sequences = 1;
  exec::CacheWishes cache;
};

inline std::unique_ptr<exec::Runner> make_runner(const formats::Gguf& gguf, const RunnerSetup& setup = {}) {
  log::set_level(log::Level::Error);
  return std::make_unique<exec::Runner>(
      model::lower(model::read_model(gguf, setup.rope), setup.kv_types.keys),
      std::make_unique<cpu::Device>(*setup.kernels, setup.threads),
      exec::RunnerOptions{.memory = {.context = setup.context, .sequences = setup.sequences, .cache = setup.cache},
                          .batch_rows = setup.batch_rows,
                          .logit_rows = setup.logit_rows,
                          .kv_types = setup.kv_types});
}

}  // namespace tandem::test
