#pragma once

#include "compute/cuda/gpu.h"
#include "runtime/exec/runner.h"
#include "session/options.h"
#include "weights/formats/gguf.h"

/// Builds the CPU and GPU devices that the options ask for, within what this machine has.
namespace tandem::session {

/// Sets the priority of this thread and of those that it starts later. A refusal by the system is a warning.
void apply_priority(const CpuOptions& options);

size_t thread_count(const CpuOptions& options);
/// The fewest rows for which uploading an expert to a GPU takes less time than running it on the CPU.
size_t rows_to_stream(const CpuOptions& options);
std::unique_ptr<ops::Device> make_cpu(const CpuOptions& options);

/// Logs where make_cpu() departs from the options.
void log_cpu_adjustments(const CpuOptions& options);

plan::Devices make_gpus(const cuda::Survey& survey, size_t threads);

/// Appends the GPUs to `devices`, unless the options rule them out, and returns the placement with the tensor rules
/// applied. If no GPU can be used, one warning names the settings that needed one.
placement::Options add_gpus(const Options& options, const formats::Gguf& gguf, plan::Devices& devices);

/// Loads a program, after each GPU has passed a self-test of the program's steps against the CPU.
std::unique_ptr<exec::Runner> self_test_and_load(ops::Program program, const plan::Devices& devices, plan::Plan plan);

}  // namespace tandem::session
