#include "app/cli/membership.h"

#include <cstdlib>

#include "app/cli/ranks.h"
#include "base/log_setup.h"
#include "base/os/process.h"
#include "base/os/processors.h"
#include "base/text.h"
#include "base/version/version.h"

namespace tandem::cli {
namespace {

/// Long enough for rank 0 to tell its clients what has happened, before mpirun sees this rank go and ends the job.
constexpr std::chrono::seconds kLingerTime{3};

cluster::Link* the_link = nullptr;

void require_same_build() {
  const std::vector<std::string> builds =
      the_link->gather(fmt::format("{} ({})", version::number(), version::commit()));
  for (size_t rank = 1; the_link->rank() == 0 && rank < builds.size(); ++rank) {
    if (builds[rank] == builds[0]) continue;
    fail("rank {} is Tandem {}, and rank 0 is {}; install the same build on every machine", rank, builds[rank],
         builds[0]);
  }
}

}  // namespace

void join_cluster(const config::Config& config) {
  if (parse_integer(environment_variable("OMPI_COMM_WORLD_SIZE").value_or("1")) < 2) return;
  // MPI starts threads, which must not be the ones to get these signals.
  defer_termination_signals();
  the_link = new cluster::Link(cluster::open_transport(), config.cluster.timeout_seconds);
  the_link->rank() > 0 ? log::set_prefix(fmt::format("rank {}: ", the_link->rank())) : accept_termination_signals();
  if (processors().cores == 1 && processors().hardware_threads < hardware_threads_online()) {
    log::warn("this rank may use only one core, of {} hardware threads; give mpirun --bind-to none",
              hardware_threads_online());
  }
  require_same_build();
}

cluster::Link* cluster_link() { return the_link; }

void follow_rank_zero(std::span<const config::Config> configs) {
  std::thread([] {
    wait_for_termination();
    std::this_thread::sleep_for(kLingerTime);
    std::_Exit(1);
  }).detach();
  try {
    for (size_t index = 0; the_link->receive(0).topic != cluster::Topic::End; ++index)
      follow_one_model(configs[std::min(index, configs.size() - 1)], *the_link);
  } catch (const std::exception& error) {
    if (!the_link->has_fault()) {
      the_link->report_fault(error.what());
      std::this_thread::sleep_for(kLingerTime);
    }
    log::error("{}", error.what());
    std::_Exit(1);
  }
  delete the_link;
  std::_Exit(0);
}

void leave_cluster(int status) {
  if (the_link == nullptr) return;
  if (status == 0 && !the_link->has_fault()) {
    release_ranks(*the_link);
    delete the_link;
  }
  std::_Exit(status);
}

}  // namespace tandem::cli
