#include "app/cli/commands.h"
#include "app/cli/generate.h"
#include "app/cli/prompt.h"
#include "app/cli/terminal_chat.h"
#include "base/os/process.h"

namespace tandem::cli {
namespace {

void continue_text(const config::Config& config, const std::string& prompt, cluster::Link* link) {
  const session::Session session(config, {.generates = true}, link);
  const session::LoadedModel& model = session.model();
  std::vector<Token> tokens = model.tokenizer.encode(prompt);
  if (tokens.empty() && model.tokenizer.bos()) tokens.push_back(*model.tokenizer.bos());
  if (tokens.size() >= model.runner->plan().context) {
    fail("the prompt has {} tokens, which leaves no room in a context of {}; shorten it, or raise -c", tokens.size(),
         model.runner->plan().context);
  }

  engine::Request request = make_request(config, session);
  request.prompt = std::move(tokens);
  if (config.run.echo_prompt) show_text(prompt);
  const engine::Progress progress = generate(session.engine(), std::move(request), [](const engine::Update& update) {
    for (const engine::GeneratedToken& token : update.tokens) show_text(token.text);
  });
  write_stdout("\n");
  log_statistics(progress, model.speculation);
}

}  // namespace

void run(const config::Config& config, cluster::Link* link) {
  if (config.run.chat == false) return continue_text(config, require_prompt(config.prompt), link);
  const std::optional<std::string> prompt = read_prompt(config.prompt);
  if (!prompt || config.run.chat || config.run.single_turn) return chat_in_terminal(config, prompt, link);
  if (config.chat.system_prompt) log::warn("--system-prompt has no effect on a continued text; add -cnv to chat");
  continue_text(config, *prompt, link);
}

}  // namespace tandem::cli
