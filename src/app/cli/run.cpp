#include "app/cli/commands.h"
#include "app/cli/generate.h"
#include "app/cli/prompt.h"
#include "app/cli/terminal_chat.h"
#include "base/os/process.h"

namespace tandem::cli {
namespace {

void continue_text(const config::Config& config, const std::string& prompt) {
  const LoadedModel model(config, {.generates = true});
  std::vector<Token> tokens = model.tokenizer.encode(prompt);
  if (tokens.empty() && model.tokenizer.bos()) tokens.push_back(*model.tokenizer.bos());
  if (tokens.size() >= model.runner->plan().context) {
    fail("the prompt has {} tokens, which leaves no room in a context of {}; shorten it, or raise -c", tokens.size(),
         model.runner->plan().context);
  }

  engine::Engine engine(*model.runner, model.tokenizer, model.engine_options());
  if (config.run.echo_prompt) show_text(prompt);
  const engine::Progress progress = generate(engine, make_request(config, model, std::move(tokens)), show_text);
  write_stdout("\n");
  log_statistics(progress, model.speculation);
}

}  // namespace

void run(const config::Config& config) {
  if (config.run.chat == false) return continue_text(config, require_prompt(config.prompt));
  const std::optional<std::string> prompt = read_prompt(config.prompt);
  if (!prompt || config.run.chat || config.run.single_turn) return chat_in_terminal(config, prompt);
  if (config.run.system_prompt) log::warn("--system-prompt has no effect on a continued text; add -cnv to chat");
  continue_text(config, *prompt);
}

}  // namespace tandem::cli
