#pragma once

#include <memory>

#include "base/memory.h"
#include "exec/plan.h"

namespace tandem::exec {

/// A program, loaded on its devices as a plan says.
class Runner {
 public:
  Runner(ops::Program program, Devices devices, Plan plan);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  const ops::Program& program() const { return program_; }
  const ops::Capacity& capacity() const { return plan_.capacity; }
  const MemoryPlan& plan() const { return plan_.host; }
  const Plan& whole_plan() const { return plan_; }
  const Devices& devices() const { return devices_; }

  /// The devices in use, for logs.
  std::string description() const;
  /// Runners that give the same text here can use each other's pages and states.
  std::string arithmetic() const;

  ops::Executor& executor() { return *executor_; }
  /// Room for the plan's checkpoints, one after another.
  std::byte* checkpoint_memory() { return checkpoints_.data(); }
  /// Room for a batch's rows of the program's tap.
  std::span<float> tap_memory() { return {tap_.as<float>(), tap_bytes(program_, capacity()) / sizeof(float)}; }

 private:
  ops::Program program_;
  Devices devices_;
  Plan plan_;
  Region checkpoints_, tap_;
  std::unique_ptr<ops::Executor> executor_;
};

}  // namespace tandem::exec
