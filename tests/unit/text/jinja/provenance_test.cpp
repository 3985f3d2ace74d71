#include <gtest/gtest.h>

#include "render.h"

namespace tandem::jinja {
namespace {

void check_provenance(std::initializer_list<Example> examples) {
  constexpr std::string_view kData = R"({"s": "a b", "odd": "<\n\"ß", "object": {"k": ["v", 1.5, true, null]},
    "pattern": "%d%%{}", "n": 60})";
  for (const Example& example : examples) EXPECT_EQ(render_marked(example.source, kData), example.expected);
}

TEST(Provenance, DataIsLiteralAndTheRestIsNot) {
  check_provenance({{"{{ bos }}[{{ s }}{{ s }}]{{ n }}{{ s[:0] }}", "<s>[‹a ba b›]60"}});
  EXPECT_EQ(render_marked("{{ bos }}", R"({"bos": "<b>"})"), "‹<b>›");
}

TEST(Provenance, OnlyAPlainRoleIsTrusted) {
  EXPECT_EQ(render_marked(
                "{% for m in messages %}{{ '<|' + m.role ~ m.name + '|>' }}{% endfor %}",
                R"({"messages": [{"role": "Tool_x"}, {"role": "a|><|b"}, {"role": "é"}, {"role": "", "name": "b"}]})"),
            "<|Tool_x|><|‹a|><|b›|><|‹é›|><|‹b›|>");
  EXPECT_EQ(render_marked("{{ role[0] }}", R"({"role": ["user"]})"), "‹user›");
}

TEST(Provenance, FollowsEachByteThroughStringOperations) {
  check_provenance({
      {"{{ ('x' + s ~ 'y')[2:] }}", "‹ b›y"},
      {"{{ ('x' + s)[::-1] }} {{ s[0] }}", "‹b a›x ‹a›"},
      {"{{ ('x' + s + 'y').split()|join('-') }}", "x‹a›-‹b›y"},
      {"{{ (' ' + s + ' x ')|trim }}", "‹a b› x"},
      {"{{ s|replace(' ', '-') }} {{ 'xax'.replace('a', s) }}", "‹a›-‹b› x‹a b›x"},
      {"{{ s.partition(' ')|join }}", "‹a b›"},
      {"{{ ('x' + odd)|upper }} {{ ('x' + s)|title }}", "X‹<\n\"SS› X‹a B›"},
      {"{{ odd|indent(2) }}", "‹<\n›  ‹\"ß›"},
      {"{{ '<'|safe + odd }}", "<‹&lt;\n&#34;ß›"},
      {"{{ s|urlencode }} {{ 'x'.center(3, s[0]) }} {{ s[0] * 2 }}", "‹a%20b› ‹a›x‹a› ‹aa›"},
      {"{{ strftime_now(s) }}", "‹a b›"},
  });
}

TEST(Provenance, FollowsKeysAndValuesIntoPrintedContainers) {
  check_provenance({
      {"{{ object|tojson }}", R"({"‹k›": ["‹v›", 1.5, true, null]})"},
      {"{{ object }}", "{'‹k›': ['‹v›', 1.5, True, None]}"},
      {"{{ ('\\n' + odd)|tojson(ensure_ascii=true) }}", R"("\n‹<\n\"\u00df›")"},
      {"{% for key in object %}{{ key }}{% endfor %} {{ (object|dictsort)[0][0] }}", "‹k› ‹k›"},
      {"{{ dict(**object).keys()|first }}", "‹k›"},
  });
}

TEST(Provenance, FollowsFormats) {
  check_provenance({
      {"{{ '[%4s]'|format(s) }} {{ '[{!r}]'.format(s) }}", "[ ‹a b›] ['‹a b›']"},
      {"{{ pattern % 1 }} {{ pattern.format('x') }}", "1‹%{}› ‹%d%%›x"},
      {"{{ '%c' % n }}", "‹<›"},
  });
}

TEST(Provenance, SurvivesMacrosAndBlocks) {
  check_provenance({
      {"{% macro f(x) %}[{{ x }}{{ caller() }}]{% endmacro %}{% call f(s) %}-{{ s }}{% endcall %}", "[‹a b›-‹a b›]"},
      {"{% set t %}x{{ s }}{% endset %}{% filter upper %}{{ t }}y{% endfilter %}", "X‹A B›Y"},
      {"{% set t = namespace(x='') %}{% for c in s %}{% set t.x = c + t.x + '.' %}{% endfor %}{{ t.x }}", "‹b a›..."},
  });
}

}  // namespace
}  // namespace tandem::jinja
