#pragma once

#include <memory>
#include <string>

#include "engine/pooling.h"
#include "runtime/cluster/link.h"
#include "session/adapters.h"
#include "session/drafter_plan.h"
#include "session/projector_plan.h"
#include "session/retrieval.h"
#include "text/tokenizer/tokenizer.h"

/// The steps from Options to a model that is ready to run: open, plan, load. A `link` is this process's connection to
/// the other ranks of a cluster, and null outside one.
namespace tandem::session {

/// The options' source, which asks for a projector too if they leave that to the repository.
hub::ModelSource source_of(const Options& options);

/// Finds, downloads or converts the model, and reads its headers.
formats::Gguf open_model(const Options& options);

/// What a front end will ask of a model, which the memory plan must allow for.
struct Workload {
  size_t sequences = 1;
  bool sequences_give_way = false;  ///< See plan::MemoryOptions.
  size_t logit_rows = 1;
  plan::CacheOptions cache;
  bool generates = false;  ///< Only then are speculation and a projector set up.
  bool serves = false;     ///< Requests are logged, and may be for embeddings.
};

Workload serving_workload(const Options& options, const cluster::Link* link);

/// Throws what loading would for a bad vocabulary or bad sampling options, without planning or loading.
void check_metadata(const Options& options, const formats::Gguf& gguf);

/// Where a model will run and what it will take. In a cluster, `program`, `devices` and `layout` are rank 0's.
struct Plan {
  ops::Program program;
  plan::Devices devices;
  plan::Plan layout;
  speculation::Settings speculation;
  std::optional<DrafterPlan> drafter;
  std::optional<ProjectorPlan> projector;

  // Set only for a cluster.
  cluster::Link* link = nullptr;
  std::optional<ops::Program> whole_program;
  std::vector<std::string> rank_reports;  ///< Each from rank_as_json().
};

/// Reads no weights and allocates no memory for the model. A model that cannot fit is an Error.
Plan plan_model(const Options& options, const formats::Gguf& gguf, const model::ModelSpec& spec,
                const Workload& workload, cluster::Link* link);

/// Logs the plan and loads the weights. The programs and the layout are moved out of `plan`.
std::unique_ptr<exec::Runner> load_runner(Plan& plan, const model::ModelSpec& spec);

/// A model with its tokenizer and any drafter, but no engine. All of its metadata is checked before weights are read.
struct LoadedModel {
  LoadedModel(const Options& options, const Workload& workload, cluster::Link* link);

  formats::Gguf gguf;
  /// Those of the model, its adapters, its draft model and its projector.
  std::vector<std::shared_ptr<const InputFile>> files;
  model::ModelSpec spec;
  tokenizer::Tokenizer tokenizer;
  sampling::Settings sampling;             ///< The options over the file's defaults over the built-in ones.
  std::optional<engine::Pooling> pooling;  ///< Empty unless the options or the file ask for embeddings or reranking.
  std::optional<Reranker> reranker;
  std::unique_ptr<exec::Runner> runner;
  speculation::Settings speculation;
  DrafterPlan::Loaded drafter;
  std::vector<Sha256> adapter_digests;
  std::vector<float> adapter_scales;               ///< As the options give them.
  std::unique_ptr<images::Encoder> image_encoder;  ///< Null if the model takes no images.
  std::vector<std::shared_ptr<const InputFile>> projector_files;
};

}  // namespace tandem::session
