#include "app/cli/terminal_chat.h"

#include <iostream>
#include <set>
#include <utility>

#include "app/cli/generate.h"
#include "base/os/process.h"
#include "base/text.h"
#include "text/chat/chat.h"

namespace tandem::cli {
namespace {

constexpr std::string_view kHint =
    "end a line with \\ to go on; /clear forgets the chat; /exit or Ctrl-D leaves; Ctrl-C stops an answer";

chat::Chat make_chat(const config::ChatConfig& flags, const LoadedModel& model) {
  std::optional<std::string> source = flags.template_source;
  if (!source) source = model.gguf.metadata().string("tokenizer.chat_template");
  Json kwargs = Json::parse(flags.template_kwargs.empty() ? "{}" : flags.template_kwargs, nullptr, false);
  if (!kwargs.is_object())
    fail<UsageError>("--chat-template-kwargs takes a JSON object, not {}", quote(flags.template_kwargs));
  return {std::move(source), model.tokenizer, std::move(kwargs)};
}

std::optional<std::string> read_message() {
  std::string message;
  for (std::string line;; message.back() = '\n') {
    if (stdin_is_terminal()) std::cerr << (message.empty() ? "> " : "  ");
    if (!std::getline(std::cin, line)) return message.empty() ? std::nullopt : std::optional(message);
    message += line.ends_with('\r') ? line.substr(0, line.size() - 1) : line;
    if (!line.ends_with('\\')) return message;
  }
}

/// Thoughts are dimmed on a terminal, and otherwise go to stderr, so that stdout holds the answers alone.
void show(const chat::Event& event, bool after_thoughts) {
  if (const auto* text = std::get_if<chat::Text>(&event)) {
    if (after_thoughts) std::cerr << "\n\n";
    show_text(text->text);
  } else if (const auto* thought = std::get_if<chat::Reasoning>(&event)) {
    std::cerr << fmt::format(fmt::runtime(stderr_is_terminal() ? "\x1b[2m{}\x1b[0m" : "{}"),
                             printable_lines(thought->text));
  }
}

class Session {
 public:
  explicit Session(const config::Config& config)
      : config_(config),
        model_(config, {.cache = {.bytes = std::nullopt, .checkpoints = 4, .keeps_pages = false}, .generates = true}),
        chat_(make_chat(config.server.chat, model_)),
        engine_(*model_.runner, model_.tokenizer, model_.engine_options()) {
    conversation_.thinking = {config.server.chat.thinking, config.server.chat.thinking_budget};
    if (config.run.system_prompt) conversation_.messages.push_back({"system", *config.run.system_prompt});
    kept_messages_ = conversation_.messages.size();
  }

  void clear() { conversation_.messages.resize(kept_messages_); }

  /// A failure leaves the conversation as it was.
  void answer(const std::string& message) {
    chat::Conversation next = conversation_;
    next.messages.push_back({"user", valid_utf8(message)});
    make_room(next);
    chat::Prepared prepared = chat_.prepare(next);
    for (const std::string& warning : prepared.warnings) {
      if (warned_.insert(warning).second) log::warn("{}", warning);
    }
    engine::Request request = make_request(config_, model_, std::move(prepared.prompt));
    request.constraint = std::move(prepared.constraint);
    request.visible_control_tokens = std::move(prepared.visible_control_tokens);

    chat::Events reply;
    const auto take = [&](const chat::Events& events) {
      for (const chat::Event& event : events) {
        show(event, !reply.empty() && std::holds_alternative<chat::Reasoning>(reply.back()));
        chat::append(reply, event);
      }
    };
    const engine::Progress progress =
        generate(engine_, std::move(request), [&](std::string_view text) { take(prepared.parser.feed(text)); });
    take(prepared.parser.finish(progress.finish != engine::Finish::EndToken));
    write_stdout("\n");
    log_statistics(progress, model_.speculation);
    next.messages.push_back(chat::collect(reply));
    conversation_ = std::move(next);
  }

 private:
  /// Forgets the oldest turns until an eighth of the context is free for the answer.
  void make_room(chat::Conversation& conversation) const {
    std::vector<chat::Message>& messages = conversation.messages;
    size_t dropped = 0;
    while (messages.size() > kept_messages_ + 1 && chat_.tokenize(conversation).size() > engine_.context() / 8 * 7) {
      const auto oldest = messages.begin() + static_cast<ptrdiff_t>(kept_messages_);
      messages.erase(oldest, oldest + 2);
      ++dropped;
    }
    if (dropped > 0) log::warn("the context is nearly full, so the oldest {} turn(s) are forgotten; raise -c", dropped);
  }

  const config::Config& config_;
  LoadedModel model_;
  chat::Chat chat_;
  engine::Engine engine_;
  chat::Conversation conversation_;
  size_t kept_messages_ = 0;
  std::set<std::string> warned_;
};

}  // namespace

void chat_in_terminal(const config::Config& config, std::optional<std::string> first_message) {
  Session session(config);
  if (stdin_is_terminal() && !config.run.single_turn) log::info("{}", kHint);
  while (const auto message = first_message ? std::exchange(first_message, std::nullopt) : read_message()) {
    if (*message == "/exit") return;
    if (*message == "/clear") {
      session.clear();
    } else if (config.run.single_turn) {
      return session.answer(*message);
    } else if (!message->empty()) {
      try {
        session.answer(*message);
      } catch (const Error& error) {
        if (!stdin_is_terminal()) throw;
        log::error("{}", error.what());
      }
    }
  }
}

}  // namespace tandem::cli
