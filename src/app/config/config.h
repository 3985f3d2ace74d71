#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "app/config/server_options.h"
#include "base/log.h"
#include "engine/speculation/settings.h"
#include "model/rope_options.h"
#include "runtime/exec/runner.h"
#include "runtime/placement/rules.h"
#include "text/sampling/settings.h"
#include "weights/formats/metadata.h"
#include "weights/hub/hub.h"

namespace tandem::config {

struct PromptConfig {
  std::optional<std::string> text;
  std::string file;
  bool from_stdin = false;
  bool escape = true;  ///< Read \n, \t and the like in the text.
};

struct GenerationConfig {
  /// Applied over the model file's own defaults.
  std::vector<std::function<void(sampling::Settings&)>> sampling;
  std::vector<std::string> dry_breakers{"\n", ":", "\"", "*"};
  bool dry_breakers_given = false;
  /// Applied after those, for the samplers that --samplers leaves out.
  std::vector<void (*)(sampling::Settings&)> omissions;
  size_t max_tokens = SIZE_MAX;
  bool ignore_end = false;
  bool shifts_context = false;
  size_t kept_tokens = 0;
};

struct RunConfig {
  std::optional<bool> chat;  ///< Empty: chat unless a prompt is given.
  bool single_turn = false;
  std::optional<std::string> system_prompt;
  std::vector<std::string> stop_strings;
  bool echo_prompt = true;
};

struct BenchConfig {
  std::vector<size_t> prompts, generations, depths;
  size_t repetitions = 5;
  bool json = false;
  bool warm_up = true;
};

struct PerplexityConfig {
  std::optional<size_t> chunks;
  std::string base_file;
  bool compares = false;  ///< With the base file, which is otherwise written.
};

struct TokenizeConfig {
  bool ids_only = false;
  bool add_special = true;
  bool parse_special = true;
  bool show_count = false;
};

struct ConvertConfig {
  std::string output;
  std::optional<quant::Type> type;
};

enum class Numa { Distribute, Isolate, Numactl };

struct CpuConfig {
  std::optional<size_t> threads;  ///< Empty: one for each core. 0: one for each hardware thread.
  std::string isa = "auto";
  std::optional<Numa> numa;
  int priority = 0;  ///< From -1 to 3.
  bool locks_weights = false;
};

struct GpuConfig {
  std::vector<placement::Rule> rules;
  std::vector<std::string> flags;   ///< Those given that need a GPU.
  std::vector<uint64_t> assumed;    ///< The free bytes of GPUs to plan for, in place of this machine's.
  std::vector<uint64_t> reclaimed;  ///< If not empty, plan as if each GPU had this much more free.
  bool lists_devices = false;
};

struct ClusterConfig {
  std::vector<double> shares;
  std::vector<uint64_t> assumed_memory;  ///< For each rank.
  double timeout_seconds = 30;
};

enum class Manual { Man, Bash, Markdown };

struct SpeculationConfig {
  enum class Source { None, Ngram, Lookahead, Model, Mtp };

  std::set<Source> named;  ///< Naming any turns the others off.
  speculation::Settings settings;
  hub::ModelSource draft;
  std::optional<size_t> gpu_layers;
  std::optional<ops::KvType> key_type, value_type;

  bool uses(Source source) const;
};

/// Everything that a command can be told.
struct Config {
  hub::ModelSource source;
  std::vector<formats::Override> overrides;
  model::RopeOptions rope;
  exec::RunnerOptions runner;
  bool wants_trained_context = false;
  bool forces_kv_types = false;
  CpuConfig cpu;
  GpuConfig gpu;
  ClusterConfig cluster;
  log::Level log_level = log::Level::Info;
  std::optional<bool> log_colours;
  std::string log_file;
  bool shows_version = false;

  PromptConfig prompt;
  GenerationConfig generation;
  SpeculationConfig speculation;
  RunConfig run;
  ServerConfig server;
  CatalogConfig catalog;
  BenchConfig bench;
  PerplexityConfig perplexity;
  TokenizeConfig tokenize;
  ConvertConfig convert;
  bool list_tensors = false;
  bool plans_in_json = false;
  Manual manual = Manual::Man;

  bool names_model() const { return !source.path.empty() || !source.repository.empty(); }
};

}  // namespace tandem::config
