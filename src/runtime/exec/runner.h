#pragma once

#include <memory>

#include "runtime/plan/plan.h"

namespace tandem::exec {

/// A program that is ready to run.
class Runner {
 public:
  Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  virtual const ops::Program& program() const = 0;
  virtual const ops::Capacity& capacity() const = 0;
  /// These three are of this process alone.
  virtual const Plan& whole_plan() const = 0;
  const MemoryPlan& plan() const { return whole_plan().host; }
  virtual const Devices& devices() const = 0;

  /// The devices in use, for logs.
  virtual std::string description() const = 0;
  /// Runners that give the same text here can use each other's pages and states.
  virtual std::string arithmetic() const = 0;

  virtual ops::Executor& executor() = 0;
  /// Room for the plan's checkpoints, one after another.
  virtual std::byte* checkpoint_memory() = 0;
  /// Room for a batch's rows of the program's tap.
  virtual std::span<float> hidden_memory() = 0;
};

}  // namespace tandem::exec
