#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>

/// The limits of this process's control groups and their ancestors, in either version of Linux's interface. `root`
/// is where /proc and /sys are found, so that tests can supply their own.
namespace tandem {

/// The bytes left under the memory limit, or UINT64_MAX if there is none. Page cache is left out of a group's use,
/// since the kernel drops it on demand.
uint64_t memory_left_in_groups(const std::filesystem::path& root = "/");

/// The quota of processor time in whole cores, rounded up. SIZE_MAX if there is none.
size_t cores_in_quota(const std::filesystem::path& root = "/");

}  // namespace tandem
