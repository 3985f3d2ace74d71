#include "text/chat/prompt/adapt.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace tandem::chat {
namespace {

// Qwen's templates drop all reasoning before the last user's turn, which would change cached tokens, unless that turn
// looks like a tool's result. U+FDD0 is a noncharacter, and tells these wrappers from real ones.
std::string wrapper_start(const ReplyFormat& format) { return fmt::format("{}\xEF\xB7\x90", format.result.open); }
std::string wrapper_end(const ReplyFormat& format) { return fmt::format("\xEF\xB7\x90{}", format.result.close); }

void warn_once(std::vector<std::string>& warnings, std::string warning) {
  if (std::ranges::find(warnings, warning) == warnings.end()) warnings.push_back(std::move(warning));
}

bool has_media(const Message& message) {
  const auto* parts = std::get_if<std::vector<Part>>(&message.content);
  return parts != nullptr &&
         std::ranges::any_of(*parts, [](const Part& part) { return part.kind != Part::Kind::Text; });
}

void fit_content(Message& message, const Capabilities& capabilities) {
  const ContentForms forms = capabilities.content[static_cast<size_t>(turn_of(message))];
  const bool fits = std::holds_alternative<std::string>(message.content) ||
                    (forms.absent && std::holds_alternative<std::monostate>(message.content)) ||
                    (forms.null && std::holds_alternative<std::nullptr_t>(message.content)) ||
                    (forms.list && std::holds_alternative<std::vector<Part>>(message.content));
  if (!fits) message.content = message.text();
}

void write_calls_as_text(Message& message) {
  std::string text = message.text();
  for (const ToolCall& call : std::exchange(message.tool_calls, {})) {
    text += fmt::format("{}Tool call: {} {}", text.empty() ? "" : "\n", call.name, call.arguments);
  }
  message.content = std::move(text);
}

class Adapter {
 public:
  Adapter(const Capabilities& capabilities, const ShowsRole& shows, std::vector<std::string>& warnings)
      : capabilities_(capabilities), shows_(shows), warnings_(warnings) {}

  void add(Message message) {
    if (has_media(message)) {
      warn_once(warnings_, "this model reads only text, so a placeholder stands for each image or other attachment");
    }
    if (message.role == "tool") return add_result(std::move(message));
    if (message.role == "system") return add_instructions(std::move(message));
    if (message.role == "user" || message.role == "assistant" || shows_(message.role, messages_.empty())) {
      return keep(std::move(message));
    }
    if (message.role == "developer") return add_instructions(std::move(message));
    keep(as_user_turn(message));
  }

  std::vector<Message> take() { return std::move(messages_); }

 private:
  void keep(Message message) {
    fit_content(message, capabilities_);
    messages_.push_back(std::move(message));
  }

  void add_result(Message message) {
    if (capabilities_.shows_results) return keep(std::move(message));
    if (!messages_.empty() && turn_of(messages_.back()) == Turn::Call) write_calls_as_text(messages_.back());
    keep(as_user_turn(message));
  }

  void add_instructions(Message message) {
    const Handling handling = messages_.empty() ? capabilities_.first_system : capabilities_.later_system;
    // The template accepts this conversation, so its prompt must stay the one that transformers gives.
    const bool left_to_template = handling != Handling::Refused && message.role == "system";
    if (left_to_template && handling == Handling::Dropped) {
      warn_once(warnings_, "the chat template leaves out a system message; put its text in another message");
    }
    message.role = "system";
    if (handling == Handling::Shown || left_to_template) return keep(std::move(message));

    if (messages_.size() == 1 && turn_of(messages_[0]) == Turn::System) {
      if (!std::holds_alternative<std::string>(messages_[0].content)) messages_[0].content = messages_[0].text();
      std::get<std::string>(messages_[0].content) += "\n\n" + message.text();
      return;
    }
    Message turn = as_user_turn(message);
    if (capabilities_.wrapping_keeps_reasoning) {
      turn.content = fmt::format("{}{}{}", wrapper_start(*capabilities_.format), trim(turn.text()),
                                 wrapper_end(*capabilities_.format));
    }
    keep(std::move(turn));
  }

  const Capabilities& capabilities_;
  const ShowsRole& shows_;
  std::vector<std::string>& warnings_;
  std::vector<Message> messages_;
};

}  // namespace

Message as_user_turn(const Message& message) {
  return {.role = "user", .content = fmt::format("[{}]\n{}", message.role, message.text())};
}

std::vector<Message> adapt(const std::vector<Message>& messages, const Capabilities& capabilities,
                           const ShowsRole& shows, std::vector<std::string>& warnings) {
  Adapter adapter(capabilities, shows, warnings);
  for (const Message& message : messages) adapter.add(message);
  return adapter.take();
}

void remove_wrappers(jinja::Rendered& prompt, const ReplyFormat& format) {
  const std::string start = wrapper_start(format);
  const std::string end = wrapper_end(format);
  if (prompt.text.find(start) == std::string::npos) return;
  jinja::Rendered kept;
  const std::string_view text = prompt.text;
  size_t copied = 0;
  for (const ByteRange range : prompt.literal) {
    kept.text += text.substr(copied, range.begin - copied);
    std::string_view literal = text.substr(range.begin, range.end - range.begin);
    if (literal.starts_with(start) && literal.substr(start.size()).ends_with(end)) {
      literal.remove_prefix(start.size());
      literal.remove_suffix(end.size());
    }
    kept.literal.push_back({kept.text.size(), kept.text.size() + literal.size()});
    kept.text += literal;
    copied = range.end;
  }
  kept.text += text.substr(copied);
  prompt = std::move(kept);
}

}  // namespace tandem::chat
