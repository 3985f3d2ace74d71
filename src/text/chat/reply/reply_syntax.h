#pragma once

#include <vector>

#include "text/chat/conversation.h"
#include "text/chat/formats/reply_format.h"
#include "text/chat/reply/code_tracker.h"

namespace tandem::chat {

/// What a ReplyParser looks for.
struct ReplySyntax {
  const ReplyFormat* format = &find_reply_format();
  ReplyStart start = ReplyStart::Fresh;
  ReasoningFormat reasoning_format = ReasoningFormat::Auto;
  std::vector<Tool> tools = {};  ///< With none, whatever looks like a call is text.
  bool parallel_calls = true;    ///< If not, calls after the first are dropped.
  bool formatted = false;        ///< An answer that starts as text follows a format, and holds no call.
  CodeTracker code = {};         ///< Has read the part of the reply that the client wrote.
};

}  // namespace tandem::chat
