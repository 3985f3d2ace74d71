#include "app/cli/commands.h"
#include "base/error.h"
#include "base/os/process.h"

namespace tandem::cli {

void pull(const config::Config& config) {
  if (config.source.repository.empty()) fail<UsageError>("name a repository: tandem pull USER/REPO[:QUANT]");
  write_stdout(hub::resolve_model(config.source).string() + "\n");
}

}  // namespace tandem::cli
