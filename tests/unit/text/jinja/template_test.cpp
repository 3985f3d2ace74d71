#include "text/jinja/template.h"

#include <thread>

#include <nlohmann/json.hpp>

#include "base/os/file.h"
#include "support/errors.h"
#include "support/reference.h"

namespace tandem::jinja {
namespace {

using Json = nlohmann::ordered_json;

Json variables_of(const Json& request) {
  Json variables = request.value("chat_template_kwargs", Json::object());
  variables["tools"] = request.value("tools", Json());
  variables["add_generation_prompt"] = request.value("add_generation_prompt", true);
  for (Json& message : variables["messages"] = request["messages"]) {
    if (!message.contains("tool_calls")) continue;
    for (Json& call : message["tool_calls"]) {
      Json& arguments = call["function"]["arguments"];
      if (arguments.is_string()) arguments = Json::parse(arguments.get<std::string>());
    }
  }
  return variables;
}

TEST(Template, MatchesTransformersOnRealTemplates) {
  const auto reference = test::reference_dir();
  if (!reference) GTEST_SKIP() << "TANDEM_REFERENCE_DIR is not set";
  const auto folder = *reference / "templates";
  const Json cases = Json::parse(read_file(folder / "cases.json", kGiB));
  ASSERT_FALSE(cases.empty());
  for (const Json& example : cases) {
    SCOPED_TRACE(example["name"].get<std::string>());
    const Template chat(read_file(folder / example["template"].get<std::string>(), kMiB));
    const Json tokens = {{"bos_token", example["bos_token"]}, {"eos_token", example["eos_token"]}};
    try {
      EXPECT_EQ(chat.render(tokens, variables_of(example["request"])).text, example.value("prompt", "an error"));
    } catch (const Raised& raised) {
      EXPECT_EQ(raised.what(), example.value("error", "a prompt"));
    }
  }
}

TEST(Template, RendersOnSeveralThreadsAtOnce) {
  const Template shared(
      "{% set s = namespace(x='') %}{% for n in range(2000) %}{% set s.x = s.x ~ a %}{% endfor %}{{ s.x }}");
  std::vector<std::jthread> threads;
  for (const char letter : {'a', 'b', 'c', 'd'}) {
    threads.emplace_back([&shared, letter] {
      EXPECT_EQ(shared.render({}, {{"a", std::string(1, letter)}}).text, std::string(2000, letter));
    });
  }
}

TEST(Template, PassesMalformedTextThrough) {
  const std::string broken = "\x80\xE2\x98 a\x80\xF0";
  const Rendered rendered =
      Template("{% for c in s %}{{ c }}{% endfor %}{{ s[:2] + s[2:] }}").render({}, {{"s", broken}});
  EXPECT_EQ(rendered.text, broken + broken);
  EXPECT_THAT(rendered.literal, testing::ElementsAre(ByteRange{0, 2 * broken.size()}));
}

TEST(Template, VariablesMustBeAnObject) {
  EXPECT_THAT(test::error_of([] { Template("").render({}, Json::array()); }), test::mentions("object, not array"));
}

}  // namespace
}  // namespace tandem::jinja
