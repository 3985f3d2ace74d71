#include "weights/convert/convert.h"

#include "app/cli/commands.h"
#include "base/error.h"

namespace tandem::cli {

void convert(const config::Config& config) {
  if (config.source.path.empty() || config.convert.output.empty()) {
    fail<UsageError>("name a folder and an output: tandem convert FOLDER -o OUT.gguf");
  }
  convert::convert_folder(config.source.path, config.convert.output, config.convert.type);
}

}  // namespace tandem::cli
