#include "engine/text_stream.h"

#include <algorithm>

#include "base/text.h"

namespace tandem::engine {

TextStream::StopMatcher::StopMatcher(std::string stop) : text(std::move(stop)), fallback(text.size(), 0) {
  for (size_t i = 1; i < text.size(); ++i) fallback[i] = advance(fallback[i - 1], text[i]);
}

size_t TextStream::StopMatcher::advance(size_t from, char byte) const {
  while (from > 0 && text[from] != byte) from = fallback[from - 1];
  return text[from] == byte ? from + 1 : 0;
}

TextStream::TextStream(const std::vector<std::string>& stop_strings) {
  for (const std::string& stop : stop_strings) {
    if (!stop.empty()) matchers_.emplace_back(stop);
  }
}

std::string TextStream::add(std::string_view bytes) {
  if (stopped_by_) return {};
  for (const char byte : bytes) {
    held_ += byte;
    for (StopMatcher& matcher : matchers_) {
      matcher.matched = matcher.advance(matcher.matched, byte);
      if (matcher.matched == matcher.text.size() && (!stopped_by_ || matcher.matched > stopped_by_->size())) {
        stopped_by_ = matcher.text;
      }
    }
    if (stopped_by_) {
      held_.resize(held_.size() - stopped_by_->size());
      return finish();
    }
  }
  size_t undecided = 0;
  for (const StopMatcher& matcher : matchers_) undecided = std::max(undecided, matcher.matched);
  return release(held_.size() - undecided);
}

std::string TextStream::finish() {
  std::string text = release(held_.size());
  held_.clear();
  return text;
}

std::string TextStream::release(size_t count) {
  count = utf8_complete_prefix(std::string_view(held_).substr(0, count));
  std::string text = valid_utf8(std::string_view(held_).substr(0, count));
  held_.erase(0, count);
  return text;
}

}  // namespace tandem::engine
