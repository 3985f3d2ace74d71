#include "support/errors.h"

#include <thread>

#include "render.h"

namespace tandem::jinja {
namespace {

using test::mentions;

std::string repeated(std::string_view text, size_t count) {
  std::string result;
  for (size_t i = 0; i < count; ++i) result += text;
  return result;
}

template <class Action>
void on_new_thread(const Action& action) {
  std::thread(action).join();
}

TEST(Errors, SyntaxErrorsNameTheLine) {
  expect_errors({
      {"a\n\n{{ 1 + }}", "line 3: expected an expression, not '}}'"},
      {"\n{% if a %}b\n\nc", "line 4: expected 'endif' for the block from line 2"},
      {"{% for a in b %}\n{% endif %}", "line 2: the tag 'endif' does not match"},
      {"\n{{ 'a\n\n }}", "line 2: the string has no closing quote"},
      {"\r\n{{ a", "line 2: the closing '}}' is missing"},
      {"\n{# a", "line 2: the closing '#}' is missing"},
      {"{% raw %}", "'endraw' is missing"},
      {"{% include 'a' %}", "the tag 'include' is not supported"},
      {"{{ a\n|nonesuch }}", "line 2: there is no filter named 'nonesuch'"},
      {"{% for a in b %}{% macro f() %}{% break %}{% endmacro %}{% endfor %}", "'break' is outside a loop"},
      {"{{ a ? b }}", "unexpected '?'"},
      {R"({{ '\ud800' }})", "is not a character"},
      {"{% set true = 1 %}", "expected a variable"},
  });
}

TEST(Errors, FailuresNameTheLineAndTheCause) {
  expect_errors({
      {"\n{{ a.b }}", "line 2: 'a' is undefined"},
      {"{% macro f() %}\n{{ 'a' + none }}{% endmacro %}\n{{ f() }}", "line 2: cannot add str and NoneType"},
      {"{% macro f() %}{% endmacro %}\n{{ f() + 1 }}", "line 2: cannot add str and int"},
      {"{% for a in none %}{% endfor %}", "not NoneType"},
      {"{{ [].append(1) }}", "'append' is undefined"},
      {"{% set a = {} %}{% set a.b = 1 %}", "expected a namespace"},
      {"{% set a, b = [1] %}", "expected 2 values"},
      {"{% if true %}{{ 1 is nonesuch }}{% endif %}", "no test named 'nonesuch'"},
      {"{% macro f(a) %}{% endmacro %}{{ f(1, a=2) }}", "no argument 'a'"},
      {"{{ a|tojson }}", "'a' is undefined"},
      {"{{ [1]|select|length }}", "not generator"},
      {"{{ 1 % 0 }}", "division by zero"},
      {"{{ '%s %s' % 1 }}", "too few arguments"},
      {"{{ range(100001) }}", "at most 100000"},
  });
}

TEST(Errors, IntegersDoNotWrap) {
  for (const std::string expression :
       {"most + 1", "-most - 2", "most * 2", "2 ** 63", "-(-most - 1)", "(-most - 1) // -1", "(-most - 1)|abs",
        "1e19|int", "'9223372036854775808'|int", "9223372036854775808", "most|round(-1)"}) {
    EXPECT_THAT(error_from("{{ " + expression + " }}", R"({"most": 9223372036854775807})"), mentions("overflow"))
        << expression;
  }
  EXPECT_EQ(render("{{ (-2) ** 63 % -1 }} {{ (-2) ** 63 }}"), "0 -9223372036854775808");
}

TEST(Errors, RaisedHoldsOnlyTheMessage) {
  EXPECT_THROW(render("{{ raise_exception('no') }}"), Raised);
  EXPECT_EQ(error_from("{% macro f() %}{{ raise_exception('no ' ~ 1) }}{% endmacro %}{{ f() }}"), "no 1");
}

TEST(Limits, StopEndlessWork) {
  expect_errors(
      {
          {"{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "100000 steps"},
          {"{% set s = 'a' * 9999 %}{% for a in range(999) %}{{ 'b' in s }}{% endfor %}", "100000 steps"},
          {"{% set s = namespace(a=[], b=[]) %}{% for n in range(99) %}"
           "{% set s.a, s.b = [s.a, s.a], [s.b, s.b] %}{% endfor %}{{ s.a == s.b }}",
           "100000 steps"},
          {"{{ [1]|batch(2 ** 62, 0)|list }}", "100000 steps"},
      },
      {.steps = 100'000});
}

TEST(Limits, BoundMemory) {
  expect_errors(
      {
          {"{{ 'ab' * 2 ** 62 }}", "1.0 MiB of memory"},
          {"{{ [1] * 2 ** 62 }}", "1.0 MiB of memory"},
          {"{{ '%9999999999s' % 1 }}", "1.0 MiB of memory"},
          {"{{ [1]|tojson(indent=2 ** 40) }}", "1.0 MiB of memory"},
          {"{% set s = namespace(a='a') %}{% for n in range(99) %}{% set s.a = s.a + s.a %}{% endfor %}", "of memory"},
          {"{% for n in range(99999) %}{% set s = namespace() %}{% set s.self = s %}{% endfor %}", "of memory"},
      },
      {.allocated_bytes = kMiB});
  EXPECT_EQ(render("{% for n in range(9999) %}{% set a = [n] * 99 %}{% endfor %}a", "{}", {.allocated_bytes = kMiB}),
            "a");
}

TEST(Limits, BoundTheOutputAndTheSource) {
  EXPECT_EQ(render("ab{{ 'cd' }}", "{}", {.output_bytes = 4}), "abcd");
  EXPECT_THAT(error_from("ab{{ 'cd' }}e", "{}", {.output_bytes = 4}), mentions("longer than 4 bytes"));
  EXPECT_THAT(error_from(std::string(kMiB + 1, 'a')), mentions("may have 1.0 MiB"));
}

TEST(Limits, DeepSyntaxNeedsLittleStack) {
  on_new_thread([] {
    for (const char* level : {"(", "[", "{1:", "-", "not ", "f(", "a[", "a|f(", "a is b c[", "1 if 1 else ", "a[1:"}) {
      const std::string_view opened = level;
      const std::string closers = repeated(")", opened.find_first_of("([{") == std::string_view::npos ? 0 : 9999);
      EXPECT_THAT(error_from("{{ " + repeated(level, 9999) + closers + " }}"), mentions("nested more than 100 "))
          << level;
    }
    EXPECT_THAT(error_from(repeated("{% if 1 %}", 9999)), mentions("nested more than 100"));
    for (const char* link : {".a", "|e", "()", "[0]", " if 1"}) {
      EXPECT_THAT(error_from("{{ 1" + repeated(link, 50'000) + " }}"), mentions("nested more than 1000")) << link;
    }
    EXPECT_EQ(render("{{ 0" + repeated("+1", 50'000) + " }}"), "50000");
  });
}

TEST(Limits, DeepCallsAndValuesNeedLittleStack) {
  const auto chain = [](const std::string& link, const std::string& use) {
    return "{% set s = namespace(a=[1], b=[1]) %}{% for n in range(30000) %}{% set s.a, s.b = " + link +
           " %}{% endfor %}{{ " + use + " }}";
  };
  on_new_thread([&] {
    for (const std::string& source : {
             std::string("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"),
             std::string("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}"),
             "{{ '" + repeated("{0:", 9999) + "'.format(1) }}",
             chain("[s.a], [s.b]", "s.a"),
             chain("[s.a], [s.b]", "s.a == s.b"),
             chain("{1: s.a}, 0", "s.a|tojson"),
             chain("(s.a,), 0", "{s.a: 1}"),
             chain("s.a|select, 0", "s.a|list"),
         }) {
      EXPECT_THAT(error_from(source), mentions("nested more than 1000")) << source.substr(0, 200);
    }
    EXPECT_EQ(render(chain("[s.a], namespace(b=s.b)", "'freed'")), "freed");
    EXPECT_THAT(error_from("", R"({"a":)" + repeated("[", 2000) + repeated("]", 2000) + "}"), mentions("nested"));
  });
}

// LeakSanitizer checks that these are freed.
TEST(Limits, CyclesRender) {
  expect_outputs({
      {"{% set s = namespace() %}{% set s.self = [s] %}{{ s }}", "<Namespace {'self': [<Namespace {...}>]}>"},
      {"{% set a = [1] %}{{ a + [a] }}", "[1, [1]]"},
      {"{% for a in [1] %}{{ loop.changed(loop) }}{% endfor %}", "True"},
  });
}

TEST(Limits, AccessAndAccumulationTakeLinearWork) {
  // Copying the text or the list on each of the 2,000 passes would take more than ten times these steps.
  const Limits linear{.steps = 400'000};
  const std::string data = R"({"line": ")" + repeated("é", 100) + R"(", "long": ")" + repeated("é", 100'000) + "\"}";
  const auto passes = [&](const std::string& body) {
    return render(
        "{% set s = namespace(text='', list=[]) %}{% set all = range(9999)|list %}{% for n in range(2000) %}" + body +
            "{% endfor %}{{ s.text|length }} {{ s.list|length }}",
        data, linear);
  };
  EXPECT_EQ(passes("{% set s.text = s.text + line + '.' %}{% set size = s.text|length %}"), "202000 0");
  EXPECT_EQ(passes("{% set s.text = line ~ s.text ~ '.' %}"), "202000 0");
  EXPECT_EQ(passes("{% set s.list = s.list + [1, 2, 3, 4, 5, 6, 7, 8] %}"), "0 16000");
  EXPECT_EQ(passes("{% set s.list = all[n:][::-1] %}{% set first = all|select|first %}"), "0 8000");
  EXPECT_EQ(passes("{% set s.text = long[n * 50] %}"), "1 0");
}

}  // namespace
}  // namespace tandem::jinja
