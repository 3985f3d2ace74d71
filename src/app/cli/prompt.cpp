#include "app/cli/prompt.h"

#include "base/error.h"
#include "base/os/file.h"
#include "base/sizes.h"
#include "base/text.h"

namespace tandem::cli {

std::optional<std::string> read_prompt(const config::PromptConfig& config) {
  if (int{config.text.has_value()} + int{!config.file.empty()} + int{config.from_stdin} > 1) {
    fail<UsageError>("give only one of -p, -f and --stdin");
  }
  std::optional<std::string> text = config.text;
  if (!config.file.empty()) text = read_file(config.file, kGiB);
  if (config.from_stdin) text = read_standard_input(kGiB);
  if (text && config.escape) text = unescape(*text);
  return text;
}

std::string require_prompt(const config::PromptConfig& config) {
  std::optional<std::string> text = read_prompt(config);
  if (!text) fail<UsageError>("no text is given; use -p TEXT, -f FILE or --stdin");
  return std::move(*text);
}

}  // namespace tandem::cli
