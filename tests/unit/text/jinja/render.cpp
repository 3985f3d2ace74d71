#include "render.h"

#include <nlohmann/json.hpp>

#include "support/errors.h"

namespace tandem::jinja {

using Json = nlohmann::ordered_json;

std::string render(std::string_view source, std::string_view data, Limits limits) {
  return Template(source).render({}, Json::parse(data), limits).text;
}

std::string error_from(std::string_view source, std::string_view data, Limits limits) {
  return test::error_of([&] { render(source, data, limits); });
}

std::string render_marked(std::string_view source, std::string_view data) {
  auto [text, literal] = Template(source).render({{"bos", "<s>"}}, Json::parse(data));
  for (; !literal.empty(); literal.pop_back()) text.insert(literal.back().end, "›").insert(literal.back().begin, "‹");
  return text;
}

void expect_outputs(std::initializer_list<Example> examples, std::string_view data) {
  for (const Example& example : examples) {
    std::string output;
    EXPECT_EQ(test::error_of([&] { output = render(example.source, data); }), "") << example.source;
    EXPECT_EQ(output, example.expected) << example.source;
  }
}

void expect_errors(std::initializer_list<Example> examples, Limits limits) {
  for (const Example& example : examples) {
    EXPECT_THAT(error_from(example.source, "{}", limits), testing::HasSubstr(std::string(example.expected)))
        << example.source;
  }
}

}  // namespace tandem::jinja
