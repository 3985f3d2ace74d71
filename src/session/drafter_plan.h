#pragma once

#include <memory>
#include <optional>

#include "engine/speculation/drafter.h"
#include "model/spec.h"
#include "runtime/exec/runner.h"
#include "session/options.h"
#include "weights/formats/gguf.h"

namespace tandem::session {

/// A draft model or an MTP head, before its weights are read.
class DrafterPlan {
 public:
  /// Empty if the options ask for neither. A drafter that does not suit the target model is an Error.
  static std::optional<DrafterPlan> find(const Options& options, const formats::Gguf& gguf,
                                         const model::ModelSpec& spec, ops::KvTypes kv_types);

  /// The drafter's shards. Empty if it is part of the target model's file.
  const std::vector<std::shared_ptr<const InputFile>>& files() const { return files_; }
  bool needs_hidden_states() const { return mtp_head_.has_value(); }

  /// Chooses the drafter's device, and returns the memory that the target model's plan must leave for it, by device.
  std::map<size_t, plan::DrafterMemory> place(const plan::Devices& devices, const plan::RunnerOptions& model);

  struct Loaded {
    std::unique_ptr<exec::Runner> runner;
    std::unique_ptr<speculation::Drafter> drafter;
  };

  /// Loads the drafter with as many KV pages and sequences as the target model has.
  Loaded load(const exec::Runner& model);

 private:
  plan::Plan plan(const plan::Devices& devices, size_t pages, size_t sequences) const;

  std::vector<std::shared_ptr<const InputFile>> files_;
  ops::Program program_;
  std::optional<model::MtpHead> mtp_head_;
  plan::RunnerOptions options_;
};

/// The speculator's settings, with n-gram lookup and lookahead on or off as the options say.
speculation::Settings speculation_settings(const SpeculationOptions& options);

}  // namespace tandem::session
