#pragma once

#include "app/config/config.h"
#include "compute/cuda/device.h"
#include "weights/formats/gguf.h"

/// From the flags for GPUs to those that this machine has.
namespace tandem::cli {

std::vector<std::unique_ptr<cuda::Device>> make_gpus(const cuda::Survey& survey, size_t threads);

/// Appends the GPUs, unless the flags rule them out, and applies the rules. With none to use, GPU flags are one
/// warning.
placement::Options add_gpus(const config::Config& config, const formats::Gguf& gguf, exec::Devices& devices);

/// As llama.cpp prints it.
std::string list_devices();

/// Loads a program, once each GPU has shown that it computes the program's steps rightly.
std::unique_ptr<exec::Runner> load_vetted(ops::Program program, const exec::Devices& devices, exec::Plan plan);

}  // namespace tandem::cli
