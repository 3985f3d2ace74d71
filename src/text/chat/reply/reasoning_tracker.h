#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/chat/formats/reply_format.h"
#include "text/chat/reply/code_tracker.h"

namespace tandem::chat {

/// Detects where a reply's reasoning ends and its answer begins, however the tags are split into tokens. It triggers
/// the lazy grammar, and is small so that a token can be tried on a copy.
class ReasoningTracker {
 public:
  enum class Phase {
    Opening,  ///< The text so far may lead to the opening tag.
    Thinking,
    InCall,     ///< A call began inside the reasoning.
    AfterCall,  ///< That call has ended, and only another call has followed.
    Gap,        ///< Line breaks after the closing tag.
    Answer,
  };

  /// How a tool call inside the reasoning is treated.
  enum class Calls {
    AreText,
    AreFree,      ///< The thinking budget waits for the call's end.
    StartAnswer,  ///< A call ends the reasoning, and is the answer.
  };

  ReasoningTracker(const ReplyFormat& format, ReplyStart start, Calls calls, CodeTracker code = {});

  Phase phase() const { return phase_; }

  /// The text so far, in phase Opening.
  std::string_view opening() const { return recent_; }

  /// Whether the reasoning ends inside a UTF-8 character.
  bool in_character() const;

  /// The text that ends the reasoning here, whatever follows it.
  std::string closing_text() const;

  /// Reads a token's text. Once the answer has begun, returns its first text.
  std::optional<std::string> feed(std::string_view piece);

 private:
  void step(char byte);
  void think();
  void close();
  bool is_example(size_t tag) const;

  const ReplyFormat* format_;
  Phase phase_;
  Calls calls_;
  std::string recent_;
  bool may_be_quoted_ = false;  ///< The text ends with a backtick and the closing tag.
  CodeTracker code_;            ///< Has read the reasoning before `recent_`.
};

}  // namespace tandem::chat
