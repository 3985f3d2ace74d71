#include "runtime/placement/pattern.h"

#include <algorithm>
#include <array>
#include <set>
#include <vector>

#include <fmt/ranges.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/error.h"
#include "base/text.h"

namespace tandem::placement {
namespace {

/// PCRE2's match limit. Names are short, so only a pattern that backtracks without end gets near it.
constexpr uint32_t kMostSteps = 100'000;

std::string message_for(int code) {
  std::array<PCRE2_UCHAR, 160> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

constexpr size_t kSuggestions = 3;

/// A text's pairs of adjacent letters, which survive both a misspelling and a pattern's punctuation.
std::set<std::string> letter_pairs(std::string_view text) {
  const std::string lower = to_lower(text);
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || c == '_'; };
  std::set<std::string> pairs;
  for (size_t i = 1; i < lower.size(); ++i) {
    if (is_letter(lower[i - 1]) && is_letter(lower[i])) pairs.insert(lower.substr(i - 1, 2));
  }
  return pairs;
}

}  // namespace

struct Pattern::Compiled {
  std::string origin;
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code{nullptr, pcre2_code_free};
  std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> limits{pcre2_match_context_create(nullptr),
                                                                                   pcre2_match_context_free};
};

Pattern::Pattern(std::string text, const std::string& origin) : text_(std::move(text)) {
  auto compiled = std::make_shared<Compiled>();
  int error = 0;
  PCRE2_SIZE offset = 0;
  compiled->origin = origin;
  compiled->code.reset(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(text_.data()), text_.size(), 0, &error, &offset, nullptr));
  if (!compiled->code) {
    fail<UsageError>("{}: {} is not a valid regular expression: {}, at character {}", origin, quote(text_),
                     message_for(error), offset);
  }
  pcre2_set_match_limit(compiled->limits.get(), kMostSteps);
  compiled_ = std::move(compiled);
}

bool Pattern::occurs_in(std::string_view name) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                  pcre2_match_data_free);
  const int result = pcre2_match(compiled_->code.get(), reinterpret_cast<PCRE2_SPTR>(name.data()), name.size(), 0, 0,
                                 match.get(), compiled_->limits.get());
  if (result < PCRE2_ERROR_NOMATCH) {
    fail<UsageError>("{}: the pattern {} cannot be tried on {}: {}; simplify it", compiled_->origin, quote(text_),
                     quote(name), message_for(result));
  }
  return result >= 0;
}

std::string suggest_names(std::string_view pattern, std::span<const std::string> names) {
  const std::set<std::string> wanted = letter_pairs(pattern);
  std::set<std::set<std::string>> seen;  // One layer stands for all.
  std::vector<std::pair<double, const std::string*>> ranked;
  for (const std::string& name : names) {
    const std::set<std::string> pairs = letter_pairs(name);
    const auto shared = std::ranges::count_if(pairs, [&](const std::string& pair) { return wanted.contains(pair); });
    if (shared == 0 || !seen.insert(pairs).second) continue;
    ranked.emplace_back(static_cast<double>(shared) / static_cast<double>(pairs.size() + wanted.size()), &name);
  }
  std::ranges::sort(ranked, {}, [](const auto& entry) { return std::pair(-entry.first, entry.second); });
  std::vector<std::string_view> near(std::min(kSuggestions, ranked.size()));
  for (size_t i = 0; i < near.size(); ++i) near[i] = *ranked[i].second;
  return near.empty() ? "" : fmt::format("; near names: {}", fmt::join(near, ", "));
}

}  // namespace tandem::placement
