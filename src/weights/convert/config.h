#pragma once

#include <string_view>
#include <utility>

#include "base/json.h"

namespace tandem::convert {

/// The remedy for a setting that would change results and that GGUF or the engine cannot express.
inline constexpr std::string_view kUnsupported = "Tandem cannot reproduce this model: choose another";

/// config.json as the text model sees it: a multimodal checkpoint's text_config lies over the top level.
class Config {
 public:
  explicit Config(Field top) : top_(std::move(top)), text_(top_["text_config"]) {}

  bool has(std::string_view key) const { return text_.has(key) || top_.has(key); }
  Field operator[](std::string_view key) const { return text_.has(key) ? text_[key] : top_[key]; }
  const Field& top_level() const { return top_; }

 private:
  Field top_;
  Field text_;
};

}  // namespace tandem::convert
