#include <gtest/gtest.h>

#include "text/grammar/matcher.h"

namespace tandem::grammar {
namespace {

TEST(GrammarSharing, ALiveGrammarIsNotCompiledAgain) {
  const Json schema = Json::parse(R"({"enum": ["ab", "c"]})");
  const Json other = Json::parse(R"({"enum": ["a", "bc"]})");
  const CallFraming framing{"<", ":", ">"};
  const auto all = [&] {
    const Grammar calls = Grammar::from_tools(std::vector<Tool>{{"f", schema}}, framing, false);
    return std::vector{Grammar::from_gbnf(R"(root ::= "a")"),
                       Grammar::from_gbnf(R"(root ::= "b")"),
                       Grammar::from_schema(schema),
                       Grammar::from_schema(other),
                       calls,
                       Grammar::from_tools(std::vector<Tool>{{"f", schema}}, framing, true),
                       Grammar::from_tools(std::vector<Tool>{{"g", schema}}, framing, false),
                       Grammar::from_tools(std::vector<Tool>{{"f", other}}, framing, false),
                       Grammar::either(calls, Grammar::from_schema(schema)),
                       Grammar::either(calls, Grammar::from_schema(other))};
  };
  const std::vector<Grammar> first = all();
  const std::vector<Grammar> second = all();
  for (size_t i = 0; i < first.size(); ++i) {
    for (size_t j = 0; j < second.size(); ++j) EXPECT_EQ(first[i] == second[j], i == j) << i << " and " << j;
  }
}

// Each count is a new state of 1 KiB, so the first matcher makes the shared automaton drop its old states.
TEST(GrammarSharing, AMatcherKeepsItsPlaceWhileAnotherGoesOn) {
  const Vocabulary vocabulary({"a", ""}, {1});
  const Grammar grammar = Grammar::from_schema(Json::parse(R"({"type": "string", "maxLength": 9000})"));
  Matcher ahead(grammar, vocabulary);
  Matcher behind(grammar, vocabulary);
  ASSERT_TRUE(behind.accept_text(" \"aaa\\u00"));
  ASSERT_TRUE(ahead.accept_text('"' + std::string(9000, 'a')));
  EXPECT_FALSE(ahead.allows(0));
  EXPECT_FALSE(behind.accept_text("\""));
  EXPECT_TRUE(behind.accept_text("41a\""));
  EXPECT_TRUE(behind.is_complete());
  EXPECT_FALSE(ahead.is_complete());
}

}  // namespace
}  // namespace tandem::grammar
