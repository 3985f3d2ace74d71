#pragma once

#include <vector>

#include "text/chat/conversation.h"
#include "text/chat/reply/code_tracker.h"
#include "text/chat/tags.h"

namespace tandem::chat {

/// What a ReplyParser looks for.
struct ReplySyntax {
  ReplyStart start = ReplyStart::Fresh;
  ReasoningFormat reasoning_format = ReasoningFormat::Auto;
  std::vector<Tool> tools = {};  ///< With none, whatever looks like a call is text.
  bool untagged_json = false;    ///< Llama 3's style: a JSON object that starts the answer and names a tool is a call.
  bool parallel_calls = true;    ///< If not, calls after the first are dropped.
  bool formatted = false;        ///< An answer that starts as text follows a format, and holds no call.
  CodeTracker code = {};         ///< Has read the part of the reply that the client wrote.
};

}  // namespace tandem::chat
