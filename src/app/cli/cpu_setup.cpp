#include "app/cli/cpu_setup.h"

#include <algorithm>
#include <array>

#include "base/log.h"
#include "base/os/control_groups.h"
#include "base/os/process.h"
#include "base/os/processors.h"
#include "compute/cpu/isa.h"

namespace tandem::cli {
namespace {

/// It has nodes only if threads and weights are to be tied to them.
Processors usable_processors(const config::CpuConfig& config) {
  Processors usable = processors();
  if (!config.numa || usable.nodes.size() < 2) {
    usable.nodes.clear();
  } else if (config.numa == config::Numa::Isolate) {
    static const NumaNode first_seen = current_node(usable.nodes);
    usable = {first_seen.cores, first_seen.hardware_threads.size(), usable.name, {first_seen}};
  }
  return usable;
}

}  // namespace

/// No level is real-time: threads that spin while they wait would then starve the ones that serve clients.
void apply_priority(const config::CpuConfig& config) {
  constexpr std::array kRaised{-5, -10, -20};
  if (config.priority == 0) return;
  const int niceness = config.priority < 0 ? 5 : kRaised.at(static_cast<size_t>(config.priority) - 1);
  if (const std::error_code refusal = set_niceness(niceness)) {
    log::warn("--prio {} has no effect ({}); raising the priority needs CAP_SYS_NICE or a higher ulimit -e",
              config.priority, refusal.message());
  }
}

size_t thread_count(const config::CpuConfig& config) {
  const Processors usable = usable_processors(config);
  if (!config.threads) return std::min(usable.cores, cores_in_quota());
  return *config.threads == 0 ? usable.hardware_threads : std::min(*config.threads, usable.hardware_threads);
}

/// An estimate: while PCIe carries an expert, each core runs about two rows through it.
size_t rows_to_stream(const config::CpuConfig& config) { return std::max<size_t>(8, 2 * thread_count(config)); }

std::unique_ptr<cpu::Device> make_device(const config::CpuConfig& config) {
  return std::make_unique<cpu::Device>(cpu::choose_kernels(config.isa), thread_count(config),
                                       cpu::Placement{usable_processors(config).nodes, config.locks_weights});
}

void explain_changes(const config::CpuConfig& config) {
  const Processors usable = usable_processors(config);
  if (config.numa && usable.nodes.empty()) log::info("--numa is not needed, since the processors here are on one node");
  if (config.threads > usable.hardware_threads) {
    log::warn("-t {} is more than the {} hardware threads here, and would only be slower; using {}",
              config.threads.value_or(0), usable.hardware_threads, thread_count(config));
  }
}

}  // namespace tandem::cli
