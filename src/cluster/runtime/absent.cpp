// The runtime of a build without MPI.

#include "cluster/wire.h"

namespace tandem::cluster {

std::unique_ptr<Wire> open_wire() {
  fail("mpirun has started several ranks, and this build has no MPI; install Open MPI's headers and build again");
}

std::string_view wire_name() { return ""; }

}  // namespace tandem::cluster
