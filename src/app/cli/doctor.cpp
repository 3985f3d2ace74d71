#include <algorithm>

#include "app/cli/commands.h"
#include "app/cli/cpu_setup.h"
#include "app/cli/gpu_setup.h"
#include "base/os/process.h"
#include "base/os/processors.h"
#include "base/text.h"
#include "compute/checks/checks.h"
#include "compute/cpu/isa.h"

namespace tandem::cli {
namespace {

bool examine(std::span<const checks::Check> checks, ops::Device& trusted, ops::Device& tested) {
  size_t count = 0;
  size_t wrong = 0;
  for (const checks::Check& check : checks) {
    for (const checks::Finding& finding : checks::compare(check, trusted, tested)) {
      const std::string line =
          fmt::format("{}: error {:.2g}, allowed {:.2g}", finding.name, finding.error, finding.tolerance);
      finding.passes() ? log::debug("{}", line) : write_stdout(fmt::format("  WRONG {}\n", line));
      ++count;
      wrong += finding.passes() ? 0 : 1;
    }
  }
  write_stdout(fmt::format("  {} of {} checks agree with the {}\n", count - wrong, count, trusted.description()));
  return wrong == 0;
}

bool examine_gpu(std::span<const checks::Check> checks, ops::Device& host, cuda::Device& gpu) {
  try {
    write_stdout(fmt::format("{}: {} free of {}, copying at {:.0f} GB/s\n", gpu.description(),
                             format_bytes(gpu.available_bytes()), format_bytes(gpu.total_bytes()),
                             gpu.measure_bandwidth() / 1e9));
    return examine(checks, host, gpu);
  } catch (const ops::DeviceFault& fault) {
    write_stdout(fmt::format("{} FAILED: {}\n", gpu.description(), fault.what()));
    return false;
  }
}

}  // namespace

void examine_machine(const config::Config& config) {
  const std::vector<checks::Check> checks = checks::all_checks();
  const std::unique_ptr<cpu::Device> host = make_device(config.cpu);
  cpu::Device portable(cpu::choose_kernels("portable"), 1);
  const Processors& machine = processors();
  write_stdout(fmt::format("{}: {}, {} cores, {} available, reading at {:.0f} GB/s\n", host->description(),
                           machine.name, machine.cores, format_bytes(host->available_bytes()),
                           host->measure_ceilings(std::min(host->available_bytes() / 2, kGiB)).bytes_per_second / 1e9));
  bool is_sound = examine(checks, portable, *host);
  const cuda::Survey survey = cuda::survey_gpus();
  if (survey.gpus.empty()) write_stdout(fmt::format("No GPU: {}\n", survey.absence));
  for (const auto& gpu : make_gpus(survey, 1)) is_sound = examine_gpu(checks, *host, *gpu) && is_sound;
  if (!is_sound) fail("a device failed its checks; please report the lines above, and avoid it with -dev or --isa");
}

}  // namespace tandem::cli
