#include "app/cli/commands.h"
#include "base/os/process.h"
#include "session/hardware.h"

namespace tandem::cli {

void doctor(const config::Config& config) {
  if (!session::examine_devices(config.cpu, write_stdout))
    fail("a device failed its checks; please report the lines above, and avoid it with -dev or --isa");
}

}  // namespace tandem::cli
