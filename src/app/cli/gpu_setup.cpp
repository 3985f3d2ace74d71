#include "app/cli/gpu_setup.h"

#include <algorithm>

#include <fmt/format.h>

#include "app/cli/cpu_setup.h"
#include "compute/checks/checks.h"
#include "runtime/exec/local_runner.h"
#include "runtime/placement/tensor_names.h"

namespace tandem::cli {
namespace {

placement::Pins pin_tensors(const config::GpuConfig& config, const formats::Gguf& gguf) {
  std::vector<std::string> names;
  for (const formats::Tensor& tensor : gguf.tensors()) names.push_back(tensor.name);
  if (gguf.find(placement::kOutput) == nullptr) names.emplace_back(placement::kOutput);
  return placement::apply_rules(config.rules, names);
}

bool rules_out_gpus(const placement::Options& options) {
  const auto is_on_host = [](const auto& entry) { return entry.second.device == placement::kHost; };
  return (options.gpus && options.gpus->empty()) ||
         (options.gpu_layers == 0U && std::ranges::all_of(options.pins, is_on_host));
}

/// A GPU that nobody asked for must not stop a model that the CPU can run.
std::vector<size_t> working_gpus(const exec::Devices& devices) {
  std::vector<size_t> working;
  for (size_t device = placement::kHost + 1; device < devices.size(); ++device) {
    try {
      devices[device]->available_bytes();
      working.push_back(device);
    } catch (const ops::DeviceFault& fault) {
      log::warn("{} is left out: {}", devices[device]->description(), fault.what());
    }
  }
  return working;
}

}  // namespace

std::vector<std::unique_ptr<cuda::Device>> make_gpus(const cuda::Survey& survey, size_t threads) {
  std::vector<std::unique_ptr<cuda::Device>> gpus;
  gpus.reserve(survey.gpus.size());
  for (const cuda::GpuInfo& info : survey.gpus)
    gpus.push_back(std::make_unique<cuda::Device>(gpus.size(), info, threads));
  return gpus;
}

placement::Options add_gpus(const config::Config& config, const formats::Gguf& gguf, exec::Devices& devices) {
  placement::Options options = config.runner.placement;
  options.pins = pin_tensors(config.gpu, gguf);
  std::string absence = "the flags rule GPUs out";
  if (!rules_out_gpus(options) && config.gpu.assumed.empty()) {
    const cuda::Survey survey = cuda::survey_gpus();
    absence = fmt::format("there is no GPU ({})", survey.absence);
    std::ranges::move(make_gpus(survey, thread_count(config.cpu)), std::back_inserter(devices));
    if (config.gpu.flags.empty()) options.gpus = working_gpus(devices);
    if (rules_out_gpus(options)) devices.resize(1);
    for (size_t gpu = 1; gpu < std::min(devices.size(), config.gpu.reclaimed.size()); ++gpu) {
      if (const uint64_t more = config.gpu.reclaimed[gpu])
        devices[gpu] = cuda::Device::assumed(gpu - 1, devices[gpu]->available_bytes() + more);
    }
  } else if (!rules_out_gpus(options)) {
    for (const uint64_t bytes : config.gpu.assumed) devices.push_back(cuda::Device::assumed(devices.size() - 1, bytes));
  }
  if (const std::vector<std::string>& flags = config.gpu.flags; devices.size() == 1 && !flags.empty()) {
    log::warn("{} {} no effect, since {}; the model runs on the CPU", fmt::join(flags, ", "),
              flags.size() == 1 ? "has" : "have", absence);
  }
  return options;
}

std::unique_ptr<exec::Runner> load_vetted(ops::Program program, const exec::Devices& devices, exec::Plan plan) {
  for (const exec::GpuPlan& gpu : plan.gpus) {
    if (!plan.uses(gpu.device)) continue;
    cpu::Device trusted(dynamic_cast<const cpu::Device&>(*devices[placement::kHost]).kernels(), 1);
    checks::self_test(plan.partition.parts[gpu.device], plan.capacity.kv_types, trusted, *devices[gpu.device]);
  }
  return std::make_unique<exec::LocalRunner>(std::move(program), devices, std::move(plan));
}

std::string list_devices() {
  const cuda::Survey survey = cuda::survey_gpus();
  std::string text = "Available devices:\n";
  size_t ordinal = 0;
  for (const auto& gpu : make_gpus(survey, 1)) {
    const cuda::GpuInfo& info = survey.gpus[ordinal++];
    try {
      text += fmt::format("  {}: {} ({} MiB, {} MiB free)\n", gpu->name(), info.name, info.total_bytes / kMiB,
                          gpu->available_bytes() / kMiB);
    } catch (const ops::DeviceFault& fault) {
      text += fmt::format("  {}: {} (unusable: {})\n", gpu->name(), info.name, fault.what());
    }
  }
  return survey.gpus.empty() ? fmt::format("{}  (none: {})\n", text, survey.absence) : text;
}

}  // namespace tandem::cli
