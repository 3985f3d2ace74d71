#define PCRE2_CODE_UNIT_WIDTH 8
#include <algorithm>
#include <array>
#include <new>
#include <vector>

#include <pcre2.h>

#include "base/error.h"
#include "base/text.h"
#include "text/chat/lazy/trigger.h"

namespace tandem::chat {
namespace {

/// Bounds the backtracking of one search, which runs on the engine's thread.
constexpr uint32_t kMatchLimit = 1'000'000;
constexpr uint32_t kHeapLimitKib = 16 * 1024;

template <class Object>
using Pcre = std::unique_ptr<Object, void (*)(Object*)>;

PCRE2_SPTR code_units(const std::string& text) { return reinterpret_cast<PCRE2_SPTR>(text.c_str()); }

std::string pcre_message(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// Searches a growing text for one trigger, and does not look again where no match can start.
class TriggerSearch {
 public:
  explicit TriggerSearch(const GrammarTrigger& trigger) : source_(trigger.text) {
    using Kind = GrammarTrigger::Kind;
    const std::string pattern = trigger.kind == Kind::FullPattern ? "\\A(?:" + source_ + ")\\z" : source_;
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(code_units(pattern), pattern.size(), trigger.kind == Kind::Word ? PCRE2_LITERAL : 0U,
                              &error, &offset, nullptr));
    if (!code_) fail("the grammar trigger {} is malformed: {}", quote(source_), pcre_message(error));
    match_.reset(pcre2_match_data_create_from_pattern(code_.get(), nullptr));
    if (!match_ || !limits_) throw std::bad_alloc();
    pcre2_set_match_limit(limits_.get(), kMatchLimit);
    pcre2_set_heap_limit(limits_.get(), kHeapLimitKib);
  }

  /// Where in `text` the grammar starts, or npos.
  size_t find(const std::string& text) const {
    const int groups = search(text);
    if (groups <= 0) return std::string::npos;
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match_.get());
    for (size_t group = 1; group < static_cast<size_t>(groups); ++group) {
      if (bounds[2 * group] != bounds[2 * group + 1]) return bounds[2 * group];
    }
    return bounds[0];
  }

  void advance(const std::string& text) {
    from_ = search(text) == PCRE2_ERROR_NOMATCH ? text.size() : pcre2_get_ovector_pointer(match_.get())[0];
  }

 private:
  int search(const std::string& text) const {
    const int result =
        pcre2_match(code_.get(), code_units(text), text.size(), from_, PCRE2_PARTIAL_SOFT, match_.get(), limits_.get());
    if (result < 0 && result != PCRE2_ERROR_NOMATCH && result != PCRE2_ERROR_PARTIAL) {
      fail("the grammar trigger {} cannot be searched for: {}; simplify it", quote(source_), pcre_message(result));
    }
    return result;
  }

  std::string source_;
  Pcre<pcre2_code> code_{nullptr, pcre2_code_free};
  Pcre<pcre2_match_data> match_{nullptr, pcre2_match_data_free};
  Pcre<pcre2_match_context> limits_{pcre2_match_context_create(nullptr), pcre2_match_context_free};
  size_t from_ = 0;
};

class TextTrigger : public Trigger {
 public:
  explicit TextTrigger(std::span<const GrammarTrigger> triggers) : searches_(triggers.begin(), triggers.end()) {}

  std::optional<std::string> try_piece(std::string_view piece) const override {
    output_.resize(fed_);
    output_ += piece;
    size_t start = std::string::npos;
    for (const TriggerSearch& search : searches_) start = std::min(start, search.find(output_));
    if (start == std::string::npos) return std::nullopt;
    return output_.substr(start);
  }

  void feed(std::string_view piece) override {
    output_.resize(fed_);
    output_ += piece;
    fed_ = output_.size();
    for (TriggerSearch& search : searches_) search.advance(output_);
  }

 private:
  std::vector<TriggerSearch> searches_;
  mutable std::string output_;  ///< The `fed_` bytes so far, and after them those on trial.
  size_t fed_ = 0;
};

}  // namespace

std::unique_ptr<Trigger> text_trigger(std::span<const GrammarTrigger> triggers) {
  return std::make_unique<TextTrigger>(triggers);
}

}  // namespace tandem::chat
