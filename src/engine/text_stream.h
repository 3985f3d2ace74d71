#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::engine {

/// Turns tokens' bytes into valid UTF-8 that ends before the first stop string, however the bytes are cut up.
class TextStream {
 public:
  explicit TextStream(const std::vector<std::string>& stop_strings);

  /// Returns the text that has become certain. Bytes that are no UTF-8 become U+FFFD.
  std::string add(std::string_view bytes);

  /// Ends the stream. Returns the text that was held back, without any unfinished character.
  std::string finish();

  /// The stop string that appeared. Of several, it is the one that ended first, and then the longest.
  const std::optional<std::string>& stopped_by() const { return stopped_by_; }

 private:
  /// Finds one stop string by Knuth-Morris-Pratt, so that a long one costs no more per byte than a short one.
  struct StopMatcher {
    std::string text;
    std::vector<size_t> fallback;
    size_t matched = 0;

    explicit StopMatcher(std::string stop);
    size_t advance(size_t from, char byte) const;
  };

  std::string release(size_t count);

  std::vector<StopMatcher> matchers_;
  std::string held_;
  std::optional<std::string> stopped_by_;
};

}  // namespace tandem::engine
