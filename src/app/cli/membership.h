#pragma once

#include <span>

#include "app/config/config.h"
#include "runtime/cluster/link.h"

/// This process's place among those that mpirun started.
namespace tandem::cli {

/// Does nothing unless there are several ranks. Call it before any thread is started.
void join_cluster(const config::Config& config);
/// Null outside a cluster.
cluster::Link* cluster_link();

/// For a rank other than 0: serves each model that rank 0 loads, and then ends the process.
[[noreturn]] void follow_rank_zero(std::span<const config::Config> configs);

/// Ends the process if it is a rank. After a failure, it leaves the others to mpirun.
void leave_cluster(int status);

}  // namespace tandem::cli
