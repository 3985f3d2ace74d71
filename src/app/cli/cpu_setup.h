#pragma once

#include <memory>

#include "app/config/config.h"
#include "compute/cpu/device.h"

/// From the flags for threads and their placement to what this machine allows.
namespace tandem::cli {

/// Call it before any thread is started. A refusal is a warning.
void apply_priority(const config::CpuConfig& config);

size_t thread_count(const config::CpuConfig& config);
/// From so many rows, sending an expert to a GPU takes less time than running it here.
size_t rows_to_stream(const config::CpuConfig& config);
std::unique_ptr<cpu::Device> make_device(const config::CpuConfig& config);

/// Logs where make_device() departs from the flags.
void explain_changes(const config::CpuConfig& config);

}  // namespace tandem::cli
