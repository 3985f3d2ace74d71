#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "text/grammar/grammar.h"

namespace tandem::chat {

class CallReader;
struct ReplySyntax;

/// The state of the reply at the end of the prompt.
enum class ReplyStart {
  Fresh,          ///< The model may open its own reasoning.
  Thinking,       ///< Just after the reasoning's opening tag.
  MidThinking,    ///< In reasoning that the client prefilled.
  AfterThinking,  ///< Just after the closing tag, where line breaks are due.
  MidAnswer,      ///< In an answer that the client prefilled.
};

struct Tags {
  std::string_view open;
  std::string_view close;
};

/// One way to write a call's name and arguments.
struct CallNotation {
  Tags body;
  Tags parameter = {};  ///< Around each argument, where the arguments are not JSON.
  /// Whether `body.open` also occurs in prose, so that it cannot start a call without a call tag.
  bool resembles_prose = false;
  grammar::CallFraming framing;  ///< The one spelling that the body of a strict tool's call takes.
  /// Makes a reader for input at `body.open`. A call that is not `tagged` must name a declared tool.
  std::unique_ptr<CallReader> (*reader)(const ReplySyntax& syntax, const CallNotation& notation, bool tagged);
};

/// How a model family writes reasoning and tool calls. The prompter, parser, grammar and thinking budget all read it.
struct ReplyFormat {
  /// Text that identifies the format in a template's rendering of the probe's call, pq7tool(key="Pq7value").
  std::string_view signature;
  Tags reasoning;
  Tags call;
  Tags result;                              ///< Around a tool's result, in the prompt.
  std::span<const CallNotation> notations;  ///< All that the parser accepts, since models mix them up.
  /// Set if a call that starts the answer needs no tags. The model may write this prefix before it.
  std::optional<std::string_view> untagged_prefix = {};
  grammar::CallFraming framing;  ///< The one spelling that a forced call takes.
};

/// The first format whose signature is in `rendered_call`. That of the last, Qwen's JSON, is empty.
const ReplyFormat& find_reply_format(std::string_view rendered_call = {});

}  // namespace tandem::chat
