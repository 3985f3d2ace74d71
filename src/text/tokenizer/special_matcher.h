#pragma once

#include <bitset>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace tandem::tokenizer {

/// Finds control and user-defined tokens in text, before the rest is encoded.
class SpecialMatcher {
 public:
  /// `vocabulary` must outlive this.
  explicit SpecialMatcher(const Vocabulary& vocabulary);

  bool may_start_with(char byte) const { return first_bytes_[static_cast<uint8_t>(byte)]; }

  /// The longest special token that starts `text`, or kNoToken. A control token must fit in `control_room` bytes.
  Token match(std::string_view text, size_t control_room) const;

 private:
  const Vocabulary& vocabulary_;
  std::vector<Token> sorted_;  ///< By spelling, so that those with a common prefix are neighbours.
  std::bitset<256> first_bytes_;
};

}  // namespace tandem::tokenizer
