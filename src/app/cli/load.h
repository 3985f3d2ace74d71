#pragma once

#include <memory>
#include <string>

#include "app/cli/drafting.h"
#include "app/config/config.h"
#include "engine/engine.h"
#include "model/spec.h"
#include "runtime/exec/runner.h"
#include "text/tokenizer/tokenizer.h"
#include "weights/formats/gguf.h"

/// From a Config to a model that is ready to run.
namespace tandem::cli {

/// Finds, downloads or converts the model, and reads its headers.
formats::Gguf open_model(const config::Config& config);

/// What a command will ask of a runner.
struct Workload {
  size_t sequences = 1;
  size_t logit_rows = 1;
  exec::CacheOptions cache;
  bool generates = false;
  bool may_embed = false;
};

Workload serving_workload(const config::Config& config);

/// Empty unless the flags or the file ask for embeddings.
std::optional<engine::Pooling> choose_pooling(const config::ServerConfig& flags, const formats::Metadata& metadata);

/// Throws what loading would for the vocabulary and the sampling flags.
void check_metadata(const config::Config& config, const formats::Gguf& gguf);

struct PlannedModel {
  ops::Program program;
  exec::Devices devices;
  exec::Plan plan;
  speculation::Settings speculation;
  std::optional<DrafterRecipe> drafter;

  // For a cluster, in which the first three are rank 0's.
  std::optional<ops::Program> whole_program;
  std::vector<std::string> rank_reports;
};

PlannedModel plan_model(const config::Config& config, const formats::Gguf& gguf, const model::ModelSpec& spec,
                        const Workload& workload);

/// Logs the plan, and takes it from `planned`.
std::unique_ptr<exec::Runner> load_runner(PlannedModel& planned, const model::ModelSpec& spec);

/// A model with its vocabulary. All of its metadata is checked before the weights are read.
struct LoadedModel {
  explicit LoadedModel(const config::Config& config, const Workload& workload = {});

  engine::EngineOptions engine_options() const {
    return {.speculation = speculation, .drafter = drafter.drafter.get()};
  }

  formats::Gguf gguf;
  std::vector<std::shared_ptr<const InputFile>> files;  ///< Every shard of the model and of its draft model.
  model::ModelSpec spec;
  tokenizer::Tokenizer tokenizer;
  sampling::Settings sampling;  ///< The flags over the file's defaults over the built-in ones.
  std::unique_ptr<exec::Runner> runner;
  speculation::Settings speculation;
  DrafterRecipe::Loaded drafter;
};

}  // namespace tandem::cli
