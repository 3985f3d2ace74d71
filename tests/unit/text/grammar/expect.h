#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include <gtest/gtest.h>

#include "support/errors.h"
#include "text/grammar/walks.h"

namespace tandem::grammar::test {

using tandem::test::error_of;
using tandem::test::mentions;
using Json = nlohmann::ordered_json;
using Texts = std::initializer_list<std::string_view>;

inline void expect_language(const Grammar& grammar, Texts members, Texts others) {
  for (const std::string_view text : members) EXPECT_TRUE(matches(grammar, text)) << text;
  for (const std::string_view text : others) EXPECT_FALSE(matches(grammar, text)) << text;
}

inline Grammar schema(std::string_view text) { return Grammar::from_schema(Json::parse(text)); }

inline std::string repeated(std::string_view text, size_t count) {
  std::string result;
  for (size_t i = 0; i < count; ++i) result += text;
  return result;
}

}  // namespace tandem::grammar::test
