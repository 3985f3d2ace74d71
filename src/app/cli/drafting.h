#pragma once

#include <memory>
#include <optional>

#include "app/config/config.h"
#include "engine/speculation/drafter.h"
#include "model/spec.h"
#include "weights/formats/gguf.h"

namespace tandem::cli {

/// A draft model or a prediction block, before its weights are read.
class DrafterRecipe {
 public:
  /// Empty if the flags ask for neither. One that does not suit the model is an Error.
  static std::optional<DrafterRecipe> find(const config::Config& config, const formats::Gguf& gguf,
                                           const model::ModelSpec& spec, ops::KvTypes kv_types);

  const std::vector<std::shared_ptr<const InputFile>>& files() const { return files_; }
  bool needs_hidden_states() const { return mtp_head_.has_value(); }

  /// Chooses its device, and returns what the model's plan must leave for it.
  std::map<size_t, exec::Reserve> place(const exec::Devices& devices, const exec::RunnerOptions& model);

  struct Loaded {
    std::unique_ptr<exec::Runner> runner;
    std::unique_ptr<speculation::Drafter> drafter;
  };

  Loaded load(const exec::Runner& model);

 private:
  exec::Plan plan(const exec::Devices& devices, size_t pages, size_t sequences) const;

  std::vector<std::shared_ptr<const InputFile>> files_;
  ops::Program program_;
  std::optional<model::MtpHead> mtp_head_;
  exec::RunnerOptions options_;
};

/// The sources that the flags leave on.
speculation::Settings speculation_settings(const config::SpeculationConfig& flags);

}  // namespace tandem::cli
