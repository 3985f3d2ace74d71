#pragma once

#include <string>
#include <string_view>

namespace tandem::chat {

/// Whether a point in Markdown text lies inside code, where a tool call is an example and must not run.
struct CodeContext {
  bool in_fence = false;
  /// Outside a fence: the point is in code only if this delimiter follows, since a backtick may also stand alone. Empty
  /// in plain prose.
  std::string closer = {};

  bool is_prose() const { return !in_fence && closer.empty(); }
};

/// Follows the fenced code blocks and inline code spans of streamed Markdown. It keeps to CommonMark, but also allows
/// for fences that open or close at the end of a line of text, as models write them.
class CodeTracker {
 public:
  void feed(std::string_view text);

  /// The context of a tag that would come next.
  CodeContext context() const;

 private:
  /// Consecutive backticks or tildes.
  struct Run {
    char mark = 0;
    size_t length = 0;
    size_t column = 0;
  };

  /// What the current line holds so far. Markers are those of lists and block quotes.
  enum class Line { Blank, Markers, Text, OpeningFence, ClosingFence };

  void step(char byte);
  void end_run(bool ends_line);
  void end_line();

  Run run_;                 ///< The run that the text ends with.
  Run fence_;               ///< The run that opened the current block.
  bool doubtful_ = false;   ///< The block began, or may have ended, in the middle of a line.
  bool in_quote_ = false;   ///< The block's lines start with '>'.
  size_t span_ = 0;         ///< The number of backticks that opened the current inline span.
  bool span_word_ = false;  ///< No space has followed those backticks.
  Line line_ = Line::Blank;
  size_t column_ = 0;
};

/// Whether `following`, the text after a point, closes the code that may be open there with `closer`.
bool closes_code(std::string_view following, std::string_view closer);

}  // namespace tandem::chat
