#pragma once

#include <span>
#include <string>
#include <vector>

#include "compute/ops/kv_type.h"
#include "compute/ops/work.h"
#include "runtime/placement/options.h"

namespace tandem::cli {

/// What stays the same over the tests of one loaded model.
struct BenchSetup {
  std::string model_filename;
  std::string model_type;
  uint64_t model_size = 0;
  uint64_t model_parameters = 0;
  std::string isa;
  size_t threads = 0;
  size_t batch_limit = 0;
  size_t batch_rows = 0;
  ops::KvTypes kv_types;
  bool mapped = false;
  placement::Options placement;
  ops::Ceilings ceilings;  ///< With a GPU, the peak arithmetic is unknown, and given as 0.
  std::vector<std::string> gpu_names, gpu_descriptions, tensor_rules;
  size_t gpu_layers = 0;
  size_t layers_of_host_experts = 0;
};

/// The timings of one test: a prefill or a generation, after `depth` tokens of context.
struct BenchResult {
  BenchSetup setup;
  size_t prompt = 0;  ///< Either `prompt` or `generated` is 0.
  size_t generated = 0;
  size_t depth = 0;
  std::string started;          ///< In ISO 8601.
  std::vector<double> seconds;  ///< For each repetition.
  double shared_seconds = 0;    ///< The part of all repetitions that was spent in parallel loops.
  double bytes = 0;             ///< The weights and KV that one repetition must read.
  double macs = 0;              ///< The multiply-adds that one repetition must do.
};

// The reports have llama-bench's layouts, and add how near each speed is to the machine's peak.
std::string markdown_header();
std::string markdown_row(const BenchResult& result);
std::string json_report(std::span<const BenchResult> results);

}  // namespace tandem::cli
