#include <gtest/gtest.h>

#include "text/jinja/render.h"

namespace tandem::jinja {
namespace {

/// For each message, whether `part` of the list has an answer without calls.
std::string search_template(const std::string& part, const std::string& more = "") {
  return "{% for message in messages %}{% set flag = namespace(found=false) %}{% for other in " + part +
         " %}{% if other.role == 'assistant' and 'calls' not in other %}{% set flag.found = true %}{% endif %}" + more +
         "{% endfor %}{{ flag.found | int }}{% endfor %}";
}

TEST(SearchLoop, GivesWhatAnyOtherLoopWould) {
  const std::string data = R"({"messages": [{"role": "user"}, {"role": "assistant"}, {"role": "user"},
      {"role": "assistant"}, {"role": "assistant", "calls": 1}, {"role": "tool"}]})";
  EXPECT_EQ(render(search_template("messages[loop.index:]"), data), "111000");
  for (const std::string part : {"messages[loop.revindex0:]", "messages[:loop.index]", "messages[loop.index::2]",
                                 "messages[loop.index0:loop.index]", "messages[loop.index:] + ['text']"})
    EXPECT_EQ(render(search_template(part), data), render(search_template(part, "{{ '' }}"), data)) << part;
}

TEST(SearchLoop, TakesStepsInProportionToTheMessages) {
  constexpr size_t kMessages = 1000;
  std::string data = R"({"messages": [{"role": "user"})";
  for (size_t i = 1; i < kMessages; ++i) data += R"(, {"role": "assistant", "calls": 1})";
  Limits limits;
  limits.steps = 300 * kMessages;
  EXPECT_EQ(render(search_template("messages[loop.index:]"), data + "]}", limits), std::string(kMessages, '0'));
}

}  // namespace
}  // namespace tandem::jinja
