#pragma once

#include <span>

#include "app/config/config.h"
#include "runtime/cluster/link.h"

namespace tandem::cli {

/// This process's part in a job that mpirun started: joining it, its signals, and its exit.
class MpiJob {
 public:
  /// Connects to the other ranks, if there are any. Call it before any thread is started.
  void join(const session::ClusterOptions& options);
  /// Null outside a cluster.
  cluster::Link* link() const { return link_; }

  /// For a rank other than 0: runs its layers of each model that rank 0 loads, and then ends the process.
  [[noreturn]] void follow_rank_zero(std::span<const config::Config> configs);

  /// Ends the process if it is a rank. After a failure, it leaves ending the other ranks to mpirun.
  void leave(int status);

 private:
  cluster::Link* link_ = nullptr;  ///< Deleted only on a clean exit, since closing it waits for every other rank.
};

}  // namespace tandem::cli
