#include "engine/cache/fork_points.h"

#include <algorithm>

namespace tandem::cache {
namespace {

/// Bounds what an edit in the middle of a long message costs.
constexpr size_t kInterval = 4096;
constexpr size_t kLongestHeader = 16;

/// A header, such as "<|im_start|>user\n", runs to the end of its line.
size_t header_end(std::span<const Token> prompt, size_t start, const tokenizer::Tokenizer& tokenizer) {
  for (size_t index = start + 1; index < std::min(prompt.size(), start + kLongestHeader); ++index) {
    if (tokenizer.piece(prompt[index], false).find('\n') != std::string_view::npos) return index + 1;
  }
  return start + 1;
}

}  // namespace

void add_fork_point(ForkPoints& forks, size_t tokens, Priority priority) {
  if (tokens < ops::kPageTokens) return;
  Priority& noted = forks.try_emplace(tokens / ops::kPageTokens, priority).first->second;
  noted = std::max(noted, priority);
}

ForkPoints find_fork_points(std::span<const Token> prompt, const tokenizer::Tokenizer& tokenizer) {
  ForkPoints forks;
  const size_t reusable = prompt.size() - 1;
  size_t messages = 0;
  size_t last_header_end = 0;
  for (size_t index = 0; index < reusable; ++index) {
    if (!tokenizer.is_control(prompt[index]) || std::ranges::binary_search(tokenizer.end_tokens(), prompt[index])) {
      continue;
    }
    // The second message follows the system prompt and the tools, which whole conversations share.
    const Priority priority = ++messages == 2 ? Priority::High : Priority::Low;
    last_header_end = std::min(header_end(prompt, index, tokenizer), reusable);
    add_fork_point(forks, index + 1, priority);
    add_fork_point(forks, last_header_end, priority);
  }
  for (size_t tokens = kInterval; tokens < reusable; tokens += kInterval) add_fork_point(forks, tokens, Priority::Low);
  // The next turn leaves after the last header if the template drops the reasoning, and a retry at the very end.
  add_fork_point(forks, last_header_end, Priority::Certain);
  add_fork_point(forks, reusable, Priority::Certain);
  return forks;
}

}  // namespace tandem::cache
