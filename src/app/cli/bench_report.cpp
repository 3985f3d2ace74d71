#include "app/cli/bench_report.h"

#include <cmath>
#include <numeric>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "base/os/processors.h"
#include "base/text.h"
#include "base/version/version.h"

namespace tandem::cli {
namespace {

double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double deviation(const std::vector<double>& values) {
  const double centre = mean(values);
  double squares = 0;
  for (const double value : values) squares += (value - centre) * (value - centre);
  return values.size() > 1 ? std::sqrt(squares / static_cast<double>(values.size() - 1)) : 0;
}

std::vector<double> speeds(const BenchResult& result) {
  std::vector<double> values = result.seconds;
  for (double& value : values) value = static_cast<double>(result.prompt + result.generated) / value;
  return values;
}

int64_t nanoseconds(double seconds) { return std::llround(seconds * 1e9); }
double billions_per_second(double count, const BenchResult& result) { return count / mean(result.seconds) / 1e9; }

/// The serial fraction of Amdahl's law: the share of a single thread's time that more threads cannot shorten.
double serial_share(const BenchResult& result) {
  const double serial = std::accumulate(result.seconds.begin(), result.seconds.end(), -result.shared_seconds);
  return serial / (serial + result.shared_seconds * static_cast<double>(result.setup.threads));
}

std::string beside_ceiling(double count, double ceiling, const BenchResult& result) {
  if (ceiling == 0) return fmt::format("{:.1f}", billions_per_second(count, result));
  return fmt::format("{:.1f} of {:.0f}", billions_per_second(count, result), ceiling / 1e9);
}

nlohmann::ordered_json to_json(const BenchResult& result) {
  const BenchSetup& setup = result.setup;
  const placement::Options& options = setup.placement;
  const bool has_gpu = !setup.gpu_names.empty();
  std::vector<int64_t> samples(result.seconds.size());
  std::ranges::transform(result.seconds, samples.begin(), nanoseconds);
  return {
      {"build_commit", version::commit()},
      {"build_number", 0},
      {"cpu_info", processors().name},
      {"gpu_info", fmt::format("{}", fmt::join(setup.gpu_descriptions, ", "))},
      {"backends", has_gpu ? "CUDA" : "CPU"},
      {"isa", setup.isa},
      {"model_filename", setup.model_filename},
      {"model_type", setup.model_type},
      {"model_size", setup.model_size},
      {"model_n_params", setup.model_parameters},
      {"n_batch", setup.batch_limit},
      {"n_ubatch", setup.batch_rows},
      {"n_threads", setup.threads},
      {"cpu_mask", "0x0"},
      {"cpu_strict", false},
      {"poll", 0},
      {"type_k", name_of(setup.kv_types.keys)},
      {"type_v", name_of(setup.kv_types.values)},
      {"n_gpu_layers", setup.gpu_layers},
      {"n_cpu_moe", setup.layers_of_host_experts},
      {"split_mode", setup.gpu_names.size() > 1 ? "layer" : "none"},
      {"main_gpu", options.main_gpu},
      {"no_kv_offload", options.keeps_kv_on_host},
      {"flash_attn", true},
      {"devices", has_gpu ? fmt::format("{}", fmt::join(setup.gpu_names, "/")) : "none"},
      {"tensor_split", options.shares.empty() ? "0.00" : fmt::format("{:.2f}", fmt::join(options.shares, "/"))},
      {"tensor_buft_overrides",
       setup.tensor_rules.empty() ? "none" : fmt::format("{}", fmt::join(setup.tensor_rules, ";"))},
      {"use_mmap", setup.mapped},
      {"use_direct_io", false},
      {"embeddings", false},
      {"no_op_offload", options.streams_experts ? 0 : 1},
      {"no_host", false},
      {"fit_target", has_gpu ? options.margins.front() / kMiB : 0},
      {"fit_min_ctx", 0},
      {"n_prompt", result.prompt},
      {"n_gen", result.generated},
      {"n_depth", result.depth},
      {"test_time", result.started},
      {"avg_ns", nanoseconds(mean(result.seconds))},
      {"stddev_ns", nanoseconds(deviation(result.seconds))},
      {"avg_ts", mean(speeds(result))},
      {"stddev_ts", deviation(speeds(result))},
      {"samples_ns", samples},
      {"samples_ts", speeds(result)},
      {"gb_per_s", billions_per_second(result.bytes, result)},
      {"ceiling_gb_per_s", setup.ceilings.bytes_per_second / 1e9},
      {"gmac_per_s", billions_per_second(result.macs, result)},
      {"ceiling_gmac_per_s", setup.ceilings.macs_per_second / 1e9},
      {"serial_share", serial_share(result)},
  };
}

constexpr std::string_view kRow =
    "| {:24} | {:>10} | {:>8} | {:>7} | {:>8} | {:>9} | {:>15} | {:>17} | {:>12} | {:>13} |\n";

}  // namespace

std::string markdown_header() {
  return fmt::format(kRow, "model", "size", "isa", "threads", "n_ubatch", "KV", "test", "t/s", "GB/s", "GMAC/s") +
         fmt::format(kRow, "---", "--:", "--:", "--:", "--:", "--:", "--:", "--:", "--:", "--:");
}

std::string markdown_row(const BenchResult& result) {
  const BenchSetup& setup = result.setup;
  std::string test = result.prompt > 0 ? fmt::format("pp{}", result.prompt) : fmt::format("tg{}", result.generated);
  if (result.depth > 0) test += fmt::format(" @ d{}", result.depth);
  return fmt::format(kRow, setup.model_type, format_bytes(setup.model_size),
                     setup.gpu_names.empty() ? setup.isa : fmt::format("CUDA {}", setup.gpu_layers), setup.threads,
                     setup.batch_rows,
                     fmt::format("{}/{}", name_of(setup.kv_types.keys), name_of(setup.kv_types.values)), test,
                     fmt::format("{:.2f} ± {:.2f}", mean(speeds(result)), deviation(speeds(result))),
                     beside_ceiling(result.bytes, setup.ceilings.bytes_per_second, result),
                     beside_ceiling(result.macs, setup.ceilings.macs_per_second, result));
}

std::string json_report(std::span<const BenchResult> results) {
  auto list = nlohmann::ordered_json::array();
  for (const BenchResult& result : results) list.push_back(to_json(result));
  return list.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n";
}

}  // namespace tandem::cli
