#include <thread>

#include "text/grammar/characters.h"
#include "text/grammar/expect.h"

namespace tandem::grammar::test {
namespace {

using testing::ElementsAre;

void expect_gbnf(std::string_view text, Texts members, Texts others) {
  SCOPED_TRACE(text);
  expect_language(Grammar::from_gbnf(text), members, others);
}

std::string gbnf_error(const std::string& text) {
  return error_of([&] { Grammar::from_gbnf(text); });
}

TEST(Gbnf, ReadsEveryConstruct) {
  expect_gbnf(R"(root ::= "a" ("b" | "cd")* [x-z0]+ .?)", {"ax", "abcdb0z", "ay日"}, {"a", "acx", "ax日日"});
  expect_gbnf(R"(root ::= "a"{2} "b"{1,} "c"{0,2})", {"aab", "aabbbcc"}, {"ab", "aa", "aabccc"});
  expect_gbnf(R"(root ::= "\x41\u00e9\U0001F680\n\"" [\]\\+-])", {"Aé🚀\n\"]", "Aé🚀\n\"-"}, {"Aé🚀\n\","});
  expect_gbnf("root ::= [^a-cぁ-ゟ]", {"d", "日"}, {"b", "の", ""});
  expect_gbnf("# top\r\nroot ::=\n  a-1 | # more\n  ( \"b\"\n \"c\" )\r\n\r\na-1 ::= | \"a\"", {"", "a", "bc"}, {"b"});
  expect_gbnf(R"-(root ::= "(" root ")" root | "")-", {"", "(()())()"}, {"(()", "())"});
}

TEST(Gbnf, RepeatsWhatMayBeEmpty) {
  expect_gbnf(R"(root ::= ("a"?){2,3} ("b"*)* ("c"?){2000000000})", {"", "a", "aaabbcc"}, {"aaaa"});
}

TEST(Gbnf, ErrorsNameTheLine) {
  EXPECT_THAT(gbnf_error("root ::= a\n\na ::= missing"), mentions("line 3", "'missing'"));
  EXPECT_THAT(gbnf_error("\nroot = \"a\""), mentions("line 2", "::="));
  EXPECT_THAT(gbnf_error("root ::= (\n\"a\"\n"), mentions("line 3", "')'"));
  EXPECT_THAT(gbnf_error("root ::= \"a\n\n"), mentions("line 1", "never closed"));
  EXPECT_THAT(gbnf_error("a ::= \"a\""), mentions("root"));
  for (const char* body : {"[z-a]", "[a", "\"\\q\"", "\"\\", "\"\\u12\"", "\"\\ud800\"", "\"\\UFFFFFFFF\"", "\"\xFF\"",
                           "\"a\"{3,2}", "\"a\"{99999999999}", "\"a\"{", "*", "<a", "<[x]>", "\"a\")"}) {
    EXPECT_THAT(gbnf_error(std::string("\nroot ::= ") + body), mentions("line 2")) << body;
  }
}

TEST(Gbnf, RefusesLeftRecursionByName) {
  EXPECT_THAT(gbnf_error("root ::= sum\nsum ::= sum \"+\" | \"1\""), mentions("line 2", "'sum'", "left-recursive"));
  EXPECT_THAT(gbnf_error("root ::= \"x\" a\na ::= \" \"* (b | \"1\")\nb ::= a+"), mentions("left-recursive"));
}

TEST(Gbnf, HasNoDeadEnds) {
  const Grammar grammar = Grammar::from_gbnf("root ::= \"a\" loop | \"b\" [] | \"c\" loop*\nloop ::= \"x\" loop");
  Matcher matcher(grammar, small_vocabulary());
  EXPECT_THAT(allowed_tokens(matcher), ElementsAre('c'));
  matcher.accept('c');
  EXPECT_THAT(allowed_tokens(matcher), ElementsAre(kEnd));
  EXPECT_THAT(gbnf_error("root ::= \"x\" root"), mentions("no text matches"));
}

TEST(Gbnf, LimitsDepth) {
  EXPECT_THAT(gbnf_error("root ::= " + repeated("(", 100000)), mentions("nest"));
  EXPECT_THAT(gbnf_error("root ::= \"a\"" + repeated("+", 100000)), mentions("nest"));
  std::string chain = "root ::= r0\nr20000 ::= \"a\"\n";
  for (int i = 0; i < 20000; ++i) chain += fmt::format("r{} ::= r{}\n", i, i + 1);
  EXPECT_THAT(gbnf_error(chain), mentions("nest"));
}

TEST(Gbnf, MatchesTokenTerminals) {
  for (const char* text : {"root ::= <think> !</think>* </think> \"a\"", "root ::= <[258]> !<[259]>* <[259]> \"a\""}) {
    const Grammar grammar = Grammar::from_gbnf(text);
    Matcher matcher(grammar, small_vocabulary());
    EXPECT_THAT(allowed_tokens(matcher), ElementsAre(kThink));
    for (const Token token : {kThink, Token{'x'}, 0xC3}) matcher.accept(token);
    EXPECT_FALSE(matcher.allows(kEndThink));
    for (const Token token : {0xA9, kEndThink}) matcher.accept(token);
    EXPECT_THAT(allowed_tokens(matcher), ElementsAre('a'));

    std::mt19937 random(1);
    for (int i = 0; i < 5; ++i) EXPECT_TRUE(is_utf8(random_walk(grammar, random, 20000).value()));
  }
  const Grammar unknown = Grammar::from_gbnf("\nroot ::= \"a\" <tool>");
  EXPECT_THAT(error_of([&] { Matcher(unknown, small_vocabulary()); }), mentions("line 2", "<tool>"));
}

TEST(Matcher, AllowsOnlyWellFormedUtf8) {
  const Grammar grammar = Grammar::from_gbnf("root ::= .*");
  for (int lead = 0x80; lead < 0x100; ++lead) {
    for (const int second : {0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0}) {
      for (const char* tail : {"", "\x80", "\xBF\xBF"}) {
        const std::string text = std::string{static_cast<char>(lead), static_cast<char>(second)} + tail;
        EXPECT_EQ(matches(grammar, text), is_utf8(text)) << lead << ' ' << second;
      }
    }
  }
}

TEST(Matcher, FollowsACharacterOverTokens) {
  Matcher matcher(Grammar::from_gbnf("root ::= [🚀-🚁]"), small_vocabulary());
  const Token front = *small_vocabulary().find("\xF0\x9F");
  EXPECT_THAT(allowed_tokens(matcher), ElementsAre(0xF0, *small_vocabulary().find("🚀"), front));
  matcher.accept(front);
  matcher.accept(0x9A);
  EXPECT_THAT(allowed_tokens(matcher), ElementsAre(0x80, 0x81));
}

TEST(Matcher, EndsOnlyWhenCompleteAndStaysAfterARefusal) {
  Matcher matcher(Grammar::from_gbnf("root ::= \"a\" .*"), small_vocabulary());
  EXPECT_FALSE(matcher.allows(kEnd));
  EXPECT_THAT(error_of([&] { matcher.accept('b'); }), mentions("does not allow", "'b'"));
  EXPECT_FALSE(matcher.accept_text("a\xFF"));
  EXPECT_FALSE(matcher.is_complete());
  matcher.accept('a');
  for (const Token token : {kControl, -1, 100000}) EXPECT_FALSE(matcher.allows(token));

  std::vector<float> logits(small_vocabulary().size() + 3, 2);
  matcher.mask(logits);
  EXPECT_EQ(logits[kEnd], 2);
  EXPECT_EQ(logits[kControl], -INFINITY);
  EXPECT_EQ(logits.back(), -INFINITY);
  matcher.accept(kEnd);
  EXPECT_THAT(allowed_tokens(matcher), ElementsAre(kEnd));
}

TEST(Matcher, SaysWhenTheVocabularyCannotGoOn) {
  const Vocabulary vocabulary({"a", ""}, {1});
  std::vector<float> logits(2);
  EXPECT_THAT(error_of([&] { Matcher(Grammar::from_gbnf("root ::= \"b\""), vocabulary).mask(logits); }),
              mentions("no token"));
}

TEST(Matcher, AmbiguityIsNotExponential) {
  const Grammar grammar = Grammar::from_gbnf(R"-(root ::= "(" root ")" | "(" root "]" | "x")-");
  EXPECT_TRUE(matches(grammar, repeated("(", 200) + "x" + repeated(")]", 100)));
}

TEST(Matcher, BoundsTheWorkForOneToken) {
  const Vocabulary vocabulary({repeated("a", 3000)}, {});
  Matcher matcher(Grammar::from_gbnf(R"(root ::= "a" root root root | "")"), vocabulary);
  EXPECT_THAT(error_of([&] { matcher.allows(0); }), mentions("too much work"));
  EXPECT_TRUE(matcher.accept_text("aaa"));
}

TEST(Matcher, KeepsItsStackWhenItForgetsOldStates) {
  Matcher matcher(Grammar::from_gbnf(R"-(root ::= "(" root ")" | "[" root "]" | "x"{20000})-"), small_vocabulary());
  for (const char c : repeated("([", 5000) + repeated("x", 20000) + repeated("])", 5000)) {
    ASSERT_FALSE(matcher.is_complete());
    matcher.accept(c);
  }
  EXPECT_THAT(allowed_tokens(matcher), ElementsAre(kEnd));
}

TEST(Matcher, SharesAGrammarBetweenThreads) {
  const Grammar grammar = schema(R"({"items": {"format": "date"}, "minItems": 2})");
  const auto walk = [&] {
    std::mt19937 random(3);
    return random_walk(grammar, random).value();
  };
  std::string other;
  std::thread thread([&] { other = walk(); });
  const std::string own = walk();
  thread.join();
  EXPECT_EQ(own, other);
}

}  // namespace
}  // namespace tandem::grammar::test
