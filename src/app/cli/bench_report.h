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
  ops::Ceilings ceilings;  ///< With a GPU, that of arithmetic is unknown, and 0.
  std::vector<std::string> gpu_names, gpu_descriptions, tensor_rules;
  size_t gpu_layers = 0;
  size_t layers_of_host_experts = 0;
};

struct BenchResult {
  BenchSetup setup;
  size_t prompt = 0;  ///< One of this and `generated` is 0.
  size_t generated = 0;
  size_t depth = 0;
  std::string started;          ///< In ISO 8601.
  std::vector<double> seconds;  ///< For each repetition.
  double shared_seconds = 0;    ///< Of those together, how many went by in loops that threads shared.
  double bytes = 0;             ///< Of weights and KV that one repetition must read.
  double macs = 0;              ///< That it must do.
};

/// The layouts are llama-bench's, with the shares of the ceilings added.
std::string markdown_header();
std::string markdown_row(const BenchResult& result);
std::string json_report(std::span<const BenchResult> results);

}  // namespace tandem::cli
