// Times a grammar's share of decoding, on a real vocabulary.

#include <algorithm>
#include <ctime>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/stopwatch.h"
#include "text/chat/formats/qwen_xml.h"
#include "text/grammar/matcher.h"
#include "text/tokenizer/tokenizer.h"
#include "weights/formats/gguf.h"

namespace tandem {
namespace {

using grammar::Grammar;
using Json = nlohmann::ordered_json;

constexpr std::string_view kHeading = "{:26} {:>6} {:>11} {:>17} {:>13} {:>12}\n";
constexpr std::string_view kRow = "{:26} {:6} {:11.2f} {:17.2f} {:13.2f} {:12.2f}\n";

struct Case {
  std::string name;
  std::function<Grammar()> compile;
  std::string output;
};

std::string prose(size_t sentences) {
  std::string text;
  for (size_t i = 0; i < sentences; ++i)
    text += fmt::format("Line {} of the \"café\" notes says 日本語 and more.\n", i);
  return text;
}

Case schema_case(std::string name, const Json& schema, const Json& instance) {
  return {std::move(name), [schema] { return Grammar::from_schema(schema); }, instance.dump(2)};
}

std::vector<Case> make_cases() {
  Json wide_schema;
  Json wide;
  Json records;
  std::vector<grammar::Tool> tools;
  const Json text = {{"type", "string"}};
  for (int i = 0; i < 100; ++i) {
    wide_schema["properties"][fmt::format("field_{}", i)] = text;
    wide[fmt::format("field_{}", i * 37 % 100)] = "some words";
    records.push_back({{"day", "2024-02-29"}, {"score", i / 128.0}, {"name", "Ada Lovelace"}});
    if (i < 60) tools.push_back({fmt::format("tool_{}", i), {{"properties", {{"path", text}, {"body", text}}}}});
  }
  const Json record_schema = Json::parse(R"({"items": {"required": ["day", "score", "name"], "properties": {
      "day": {"format": "date"}, "score": {"minimum": 0, "maximum": 1}, "name": {"pattern": "^[A-Za-z ]{1,40}$"}}}})");
  return {
      schema_case("string", text, prose(100)),
      schema_case("string, maxLength 100000", {{"maxLength", 100000}}, prose(1500)),
      schema_case("100 optional properties", wide_schema, wide),
      schema_case("any object", {{"type", "object"}}, wide),
      schema_case("formats, patterns, bounds", record_schema, records),
      {"60 tools, XML", [tools] { return Grammar::from_tools(tools, chat::kQwenXmlFraming, true); },
       "<tool_call>\n<function=tool_59>\n<parameter=body>\n" + prose(100) +
           "\n</parameter>\n</function>\n</tool_call>"},
      {"GBNF list", [] { return Grammar::from_gbnf(R"(root ::= ("Line " [0-9]+ [^\n]+ "\n")+)"); }, prose(100)},
  };
}

/// Processor time, which other programs on the machine disturb less than they do the clock.
template <class Action>
double milliseconds_for(const Action& action) {
  const std::clock_t start = std::clock();
  action();
  return 1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

void run(const Case& bench, const tokenizer::Tokenizer& tokenizer, const grammar::Vocabulary& vocabulary) {
  const std::vector<Token> tokens = tokenizer.encode(bench.output, {.add_special = false});
  std::optional<grammar::Matcher> matcher;
  const double compile = milliseconds_for([&] { matcher.emplace(bench.compile(), vocabulary); });
  const double steps = milliseconds_for([&] {
    for (const Token token : tokens) {
      TANDEM_CHECK(matcher->allows(token));
      matcher->accept(token);
    }
  });
  TANDEM_CHECK(matcher->is_complete());

  // Masks come in a pass of their own, and only now and then, so that neither kind of call warms the other's cache.
  matcher.emplace(bench.compile(), vocabulary);
  std::vector<double> masks;
  std::vector<float> logits(vocabulary.size());
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (i % (1 + tokens.size() / 400) == 0) {
      std::fill(logits.begin(), logits.end(), 0.0F);
      masks.push_back(milliseconds_for([&] { matcher->mask(logits); }));
      TANDEM_CHECK(logits[tokens[i]] == 0);
    }
    matcher->accept(tokens[i]);
  }
  fmt::print(kRow, bench.name, tokens.size(), compile, 1e3 * steps / static_cast<double>(tokens.size()),
             std::accumulate(masks.begin(), masks.end(), 0.0) / static_cast<double>(masks.size()),
             *std::max_element(masks.begin(), masks.end()));
}

void run_all(const char* path) {
  const tokenizer::Tokenizer tokenizer(formats::Gguf::open(path).metadata());
  std::vector<std::string> pieces(tokenizer.size());
  for (size_t token = 0; token < pieces.size(); ++token)
    pieces[token] = tokenizer.piece(static_cast<Token>(token), false);
  const Stopwatch watch;
  const grammar::Vocabulary vocabulary(std::move(pieces),
                                       {tokenizer.end_tokens().begin(), tokenizer.end_tokens().end()});
  fmt::print("{} tokens, indexed in {:.0f} ms\n", vocabulary.size(), watch.seconds() * 1e3);
  fmt::print(kHeading, "case", "tokens", "compile ms", "allows+accept us", "mask mean ms", "mask max ms");
  for (const Case& bench : make_cases()) run(bench, tokenizer, vocabulary);
}

}  // namespace
}  // namespace tandem

int main(int argc, char** argv) {
  try {
    if (argc != 2) tandem::fail("usage: grammar_bench VOCABULARY.gguf");
    tandem::run_all(argv[1]);
    return 0;
  } catch (const tandem::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
