// The runtime of a build without MPI.

#include "runtime/cluster/transport.h"

namespace tandem::cluster {

std::unique_ptr<Transport> open_transport() {
  fail("mpirun has started several ranks, and this build has no MPI; install Open MPI's headers and build again");
}

std::string_view transport_name() { return ""; }

}  // namespace tandem::cluster
