#include "base/process.h"
#include "cli/commands.h"
#include "cli/generate.h"
#include "cli/prompt.h"

namespace tandem::cli {

void run(const config::Config& config) {
  const std::string prompt = require_prompt(config.prompt);
  LoadedModel model(config, 1);
  std::vector<Token> tokens = model.tokenizer.encode(prompt);
  if (tokens.empty() && model.tokenizer.bos()) tokens.push_back(*model.tokenizer.bos());
  if (tokens.size() >= model.runner->plan().context) {
    fail("the prompt has {} tokens, which leaves no room in a context of {}; shorten it, or raise -c", tokens.size(),
         model.runner->plan().context);
  }

  engine::Engine engine(*model.runner, model.tokenizer);
  if (config.run.echo_prompt) write_stdout(prompt);
  const engine::Progress progress = generate(engine, make_request(config, model, std::move(tokens)), write_stdout);
  write_stdout("\n");
  log_statistics(progress);
}

}  // namespace tandem::cli
