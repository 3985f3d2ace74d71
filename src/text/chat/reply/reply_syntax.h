#pragma once

#include <vector>

#include "text/chat/conversation.h"
#include "text/chat/formats/reply_format.h"
#include "text/chat/reply/code_tracker.h"

namespace tandem::chat {

/// The settings of a ReplyParser for one reply.
struct ReplySyntax {
  const ReplyFormat* format = &find_reply_format();
  ReplyStart start = ReplyStart::Fresh;
  ReasoningFormat reasoning_format = ReasoningFormat::Auto;
  std::vector<Tool> tools = {};  ///< With none, whatever looks like a call is text.
  bool parallel_calls = true;    ///< When false, calls after the first are dropped.
  bool formatted = false;        ///< A response format applies, so no call can follow text.
  CodeTracker code = {};         ///< Has read the part of the reply that the client wrote.
};

}  // namespace tandem::chat
