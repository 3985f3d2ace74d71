#include "text/chat/conversation.h"

#include "base/error.h"
#include "base/text.h"

namespace tandem::chat {

ReasoningFormat parse_reasoning_format(std::string_view name) {
  if (name == "auto") return ReasoningFormat::Auto;
  if (name == "none") return ReasoningFormat::None;
  if (name == "deepseek") return ReasoningFormat::DeepSeek;
  if (name == "deepseek-legacy") return ReasoningFormat::DeepSeekLegacy;
  fail("{} is not a reasoning format; use auto, none, deepseek or deepseek-legacy", quote(name));
}

}  // namespace tandem::chat
