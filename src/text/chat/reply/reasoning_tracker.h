#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/chat/formats/reply_format.h"
#include "text/chat/reply/code_tracker.h"

namespace tandem::chat {

/// Follows a reply up to where its answer begins, however the tags are spelled in tokens. Small, so that a token can be
/// tried on a copy.
class ReasoningTracker {
 public:
  enum class Phase {
    Opening,  ///< The text so far may lead to the opening tag.
    Thinking,
    InCall,     ///< A call began inside the reasoning.
    AfterCall,  ///< It has ended, and nothing but another has followed.
    Gap,        ///< Line breaks after the closing tag.
    Answer,
  };

  enum class Calls {
    AreText,
    AreFree,      ///< A call in the reasoning is followed, so that nothing is forced into it.
    StartAnswer,  ///< A call ends the reasoning, and is the answer.
  };

  ReasoningTracker(const ReplyFormat& format, ReplyStart start, Calls calls, CodeTracker code = {});

  Phase phase() const { return phase_; }

  /// In the opening: the text so far.
  std::string_view opening() const { return recent_; }

  /// Whether the reasoning ends inside a UTF-8 character.
  bool in_character() const;

  /// Returns the answer's first text, once the answer has begun.
  std::optional<std::string> feed(std::string_view piece);

 private:
  void step(char byte);
  void think();
  bool is_example(size_t tag) const;

  const ReplyFormat* format_;
  Phase phase_;
  Calls calls_;
  std::string recent_;
  CodeTracker code_;  ///< Has read the reasoning before `recent_`.
};

}  // namespace tandem::chat
