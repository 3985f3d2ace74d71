#include "base/processors.h"

#include <algorithm>
#include <thread>

#include <hwloc.h>

namespace tandem {
namespace {

Processors discover() {
  const size_t online = std::max(1U, std::thread::hardware_concurrency());
  Processors found{online, online, "unknown CPU"};
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return found;
  hwloc_bitmap_t allowed = hwloc_bitmap_alloc();
  if (hwloc_topology_load(topology) == 0 && hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_PROCESS) == 0 &&
      hwloc_topology_restrict(topology, allowed, 0) == 0) {
    const int threads = std::max(1, hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU));
    const int cores = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE);
    found.hardware_threads = static_cast<size_t>(threads);
    found.cores = static_cast<size_t>(cores > 0 ? cores : threads);
    if (hwloc_obj_t package = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PACKAGE, 0)) {
      if (const char* name = hwloc_obj_get_info_by_name(package, "CPUModel")) found.name = name;
    }
  }
  hwloc_bitmap_free(allowed);
  hwloc_topology_destroy(topology);
  return found;
}

}  // namespace

const Processors& processors() {
  static const Processors found = discover();
  return found;
}

}  // namespace tandem
