#include "engine/fork_points.h"

#include <algorithm>

namespace tandem::engine {
namespace {

using cache::Odds;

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

void add_fork_point(ForkPoints& forks, size_t tokens, Odds odds) {
  if (tokens < ops::kPageTokens) return;
  Odds& noted = forks.try_emplace(tokens / ops::kPageTokens, odds).first->second;
  noted = std::max(noted, odds);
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
    const Odds odds = ++messages == 2 ? Odds::High : Odds::Low;
    last_header_end = std::min(header_end(prompt, index, tokenizer), reusable);
    add_fork_point(forks, index + 1, odds);
    add_fork_point(forks, last_header_end, odds);
  }
  for (size_t tokens = kInterval; tokens < reusable; tokens += kInterval) add_fork_point(forks, tokens, Odds::Low);
  // The next turn leaves after the last header if the template drops the thoughts, and a retry at the very end.
  add_fork_point(forks, last_header_end, Odds::Certain);
  add_fork_point(forks, reusable, Odds::Certain);
  return forks;
}

}  // namespace tandem::engine
