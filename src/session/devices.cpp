#include "session/devices.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/log.h"
#include "base/os/control_groups.h"
#include "base/os/process.h"
#include "base/os/processors.h"
#include "compute/checks/checks.h"
#include "compute/cpu/device.h"
#include "compute/cpu/isa.h"
#include "compute/cuda/device.h"
#include "runtime/exec/local_runner.h"
#include "runtime/placement/tensor_names.h"

namespace tandem::session {
namespace {

/// The processors to run on. They have NUMA nodes only if threads and weights are to be bound to nodes.
Processors usable_processors(const CpuOptions& options) {
  Processors usable = processors();
  if (!options.numa || usable.nodes.size() < 2) {
    usable.nodes.clear();
  } else if (options.numa == Numa::Isolate) {
    static const NumaNode first_seen = current_node(usable.nodes);
    usable = {first_seen.cores, first_seen.hardware_threads.size(), usable.name, {first_seen}};
  }
  return usable;
}

placement::Pins pin_tensors(const GpuOptions& options, const formats::Gguf& gguf) {
  std::vector<std::string> names;
  for (const formats::Tensor& tensor : gguf.tensors()) names.push_back(tensor.name);
  if (gguf.find(placement::kOutput) == nullptr) names.emplace_back(placement::kOutput);
  return placement::apply_rules(options.rules, names);
}

bool rules_out_gpus(const placement::Options& options) {
  const auto is_on_host = [](const auto& entry) { return entry.second.device == placement::kHost; };
  return (options.gpus && options.gpus->empty()) ||
         (options.gpu_layers == 0U && std::ranges::all_of(options.pins, is_on_host));
}

/// A GPU that nobody asked for must not stop a model that the CPU can run.
std::vector<size_t> working_gpus(const plan::Devices& devices) {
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

/// No level is real-time: threads that spin while they wait would then starve the ones that serve clients.
void apply_priority(const CpuOptions& options) {
  constexpr std::array kRaised{-5, -10, -20};
  if (options.priority == 0) return;
  const int niceness = options.priority < 0 ? 5 : kRaised.at(static_cast<size_t>(options.priority) - 1);
  if (const std::error_code refusal = set_niceness(niceness)) {
    log::warn("--prio {} has no effect ({}); raising the priority needs CAP_SYS_NICE or a higher ulimit -e",
              options.priority, refusal.message());
  }
}

size_t thread_count(const CpuOptions& options) {
  const Processors usable = usable_processors(options);
  if (!options.threads) return std::min(usable.cores, cores_in_quota());
  return *options.threads == 0 ? usable.hardware_threads : std::min(*options.threads, usable.hardware_threads);
}

/// An estimate: while PCIe carries an expert, each core runs about two rows through it.
size_t rows_to_stream(const CpuOptions& options) { return std::max<size_t>(8, 2 * thread_count(options)); }

std::unique_ptr<ops::Device> make_cpu(const CpuOptions& options) {
  return std::make_unique<cpu::Device>(cpu::choose_kernels(options.isa), thread_count(options),
                                       cpu::Placement{usable_processors(options).nodes, options.locks_weights});
}

void log_cpu_adjustments(const CpuOptions& options) {
  const Processors usable = usable_processors(options);
  if (options.numa && usable.nodes.empty())
    log::info("--numa is not needed, since the processors here are on one node");
  if (options.threads > usable.hardware_threads) {
    log::warn("-t {} is more than the {} hardware threads here, and would only be slower; using {}",
              options.threads.value_or(0), usable.hardware_threads, thread_count(options));
  }
}

plan::Devices make_gpus(const cuda::Survey& survey, size_t threads) {
  plan::Devices gpus;
  gpus.reserve(survey.gpus.size());
  for (const cuda::GpuInfo& info : survey.gpus)
    gpus.push_back(std::make_unique<cuda::Device>(gpus.size(), info, threads));
  return gpus;
}

placement::Options add_gpus(const Options& options, const formats::Gguf& gguf, plan::Devices& devices) {
  placement::Options chosen = options.runner.placement;
  chosen.pins = pin_tensors(options.gpu, gguf);
  std::string absence = "the flags rule GPUs out";
  if (!rules_out_gpus(chosen) && options.gpu.assumed.empty()) {
    const cuda::Survey survey = cuda::survey_gpus();
    absence = fmt::format("there is no GPU ({})", survey.absence);
    std::ranges::move(make_gpus(survey, thread_count(options.cpu)), std::back_inserter(devices));
    if (options.gpu.flags.empty()) chosen.gpus = working_gpus(devices);
    if (rules_out_gpus(chosen)) devices.resize(1);
    for (size_t gpu = 1; gpu < std::min(devices.size(), options.gpu.reclaimed.size()); ++gpu) {
      if (const uint64_t more = options.gpu.reclaimed[gpu])
        devices[gpu] = cuda::Device::assumed(gpu - 1, devices[gpu]->available_bytes() + more);
    }
  } else if (!rules_out_gpus(chosen)) {
    for (const uint64_t bytes : options.gpu.assumed)
      devices.push_back(cuda::Device::assumed(devices.size() - 1, bytes));
  }
  if (const std::vector<std::string>& flags = options.gpu.flags; devices.size() == 1 && !flags.empty()) {
    log::warn("{} {} no effect, since {}; the model runs on the CPU", fmt::join(flags, ", "),
              flags.size() == 1 ? "has" : "have", absence);
  }
  return chosen;
}

std::unique_ptr<exec::Runner> self_test_and_load(ops::Program program, const plan::Devices& devices, plan::Plan plan) {
  for (const plan::GpuPlan& gpu : plan.gpus) {
    if (!plan.uses(gpu.device)) continue;
    cpu::Device trusted(dynamic_cast<const cpu::Device&>(*devices[placement::kHost]).kernels(), 1);
    checks::self_test(plan.partition.parts[gpu.device], plan.capacity.kv_types, trusted, *devices[gpu.device]);
  }
  return std::make_unique<exec::LocalRunner>(std::move(program), devices, std::move(plan));
}

}  // namespace tandem::session
