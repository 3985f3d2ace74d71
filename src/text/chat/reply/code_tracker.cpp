#include "text/chat/reply/code_tracker.h"

#include <utility>

#include "text/chat/reply/input.h"

namespace tandem::chat {
namespace {

constexpr size_t kShortestFence = 3;
/// A fence that is indented further than this beyond the opening one is part of the code.
constexpr size_t kClosingIndent = 3;
constexpr size_t kTabWidth = 4;
constexpr std::string_view kLineMarkers = ">-+*.)0123456789";

}  // namespace

void CodeTracker::feed(std::string_view text) {
  for (const char byte : text) step(byte);
}

CodeContext CodeTracker::context() const {
  CodeTracker next = *this;
  if (run_.length > 0) next.end_run(true);
  if (next.fence_.length > 0) {
    if (!next.doubtful_ && next.line_ != Line::ClosingFence) return {.in_fence = true};
    return {.closer = std::string(next.fence_.length, next.fence_.mark)};
  }
  // Backticks that seem to close a span really open one if the backtick before them was a stray.
  return {.closer = std::string(run_.mark == '`' ? run_.length : span_, '`')};
}

void CodeTracker::step(char byte) {
  if (run_.length > 0 && byte != run_.mark) end_run(byte == '\n' || byte == '\r');
  if (byte == '\n') return end_line();
  if (byte == '`' || byte == '~') {
    if (run_.length == 0) run_ = {.mark = byte, .column = column_};
    ++run_.length;
  } else if (byte == ' ') {
    span_word_ = false;
  } else if (!is_space(byte) && line_ != Line::OpeningFence) {
    const bool in_block = fence_.length > 0;
    const bool is_marker = in_block ? in_quote_ && byte == '>' : kLineMarkers.find(byte) != std::string_view::npos;
    line_ = is_marker && line_ <= Line::Markers ? Line::Markers : Line::Text;
    in_quote_ = in_quote_ || (line_ == Line::Markers && byte == '>');
  }
  column_ += byte == '\t' ? kTabWidth : 1;
}

void CodeTracker::end_run(bool ends_line) {
  const Run run = std::exchange(run_, {});
  const bool starts_line = line_ <= Line::Markers;
  if (line_ == Line::OpeningFence) {
    // An info string holds no backtick, so this line began with an inline span instead.
    if (run.mark != '`' || fence_.mark != '`') return;
    span_ = std::exchange(fence_, {}).length;
  }
  line_ = Line::Text;
  if (fence_.length > 0) {
    if (run.mark != fence_.mark || run.length < fence_.length) return;
    if (starts_line && run.column <= fence_.column + kClosingIndent) line_ = Line::ClosingFence;
    doubtful_ = doubtful_ || ends_line;
  } else if (starts_line && run.length >= kShortestFence) {
    fence_ = run;
    doubtful_ = false;
    span_ = 0;
    line_ = Line::OpeningFence;
  } else if (run.mark == '`' && (span_ == 0 || span_ == run.length)) {
    span_ = run.length - span_;
    span_word_ = true;
  }
}

void CodeTracker::end_line() {
  if (line_ == Line::ClosingFence) fence_ = {};
  if (span_ >= kShortestFence && span_word_) {
    fence_ = {.mark = '`', .length = std::exchange(span_, 0), .column = column_};
    doubtful_ = true;
  }
  if (line_ == Line::Blank && span_ < kShortestFence) span_ = 0;
  in_quote_ = in_quote_ && fence_.length > 0;
  span_word_ = false;
  line_ = Line::Blank;
  column_ = 0;
}

bool closes_code(std::string_view following, std::string_view closer) {
  const size_t end = following.find(closer);
  if (end == std::string_view::npos) return false;
  if (closer.size() >= kShortestFence) return true;
  CodeTracker span;
  span.feed(closer);
  span.feed("x");
  span.feed(following.substr(0, end));
  return !span.context().is_prose();
}

}  // namespace tandem::chat
