// The expected texts are what Jinja2 3.1 renders, set up as transformers sets it up.

#include <gtest/gtest.h>

#include "render.h"

namespace tandem::jinja {
namespace {

void check(std::initializer_list<Example> examples) {
  expect_outputs(examples, R"({"huge": 18446744073709551615, "people": [
    {"name": "x", "age": 2}, {"name": "Y", "age": 1, "pet": ["cat"]}, {"name": "z", "age": 2}]})");
}

TEST(Expressions, Literals) {
  check({
      {R"({{ 'a\n\x41\101\u00e9\q' 'b' }})", "a\nAAé\\qb"},
      {"{{ 0x1f, 0b11, 1_000, 1.5e3, 1e-7 }}", "(31, 3, 1000, 1500.0, 1e-07)"},
      {"{{ none, True, (), (1,), {1: [2]} }}", "(None, True, (), (1,), {1: [2]})"},
      {"{{ [[1, 2]].0.1 }}", "2"},
  });
}

TEST(Expressions, Arithmetic) {
  check({
      {"{{ 1 + 2 * 3, 2 ** 3 ** 2, -2 ** 2, 1 ~ 2 * 2 }}", "(7, 64, 4, '14')"},
      {"{{ 7 // -2, -7 % 3, 7 / 2, 7.5 // 2, -7.5 % 2, 2 ** -1 }}", "(-4, 2, 3.5, 3.0, 0.5, 0.5)"},
      {"{{ true + true, 'ab' * 2, 2 * [0], (1,) + (2,) }}", "(2, 'abab', [0, 0], (1, 2))"},
      {"{{ 1 < 2 < 2, 1 == 1.0, [1] == (1,), [1, 2] < [1, 3] }}", "(False, True, False, True)"},
      {"{{ 9007199254740993 == 9007199254740992.0 }}", "False"},
      {"{{ 0 or 'a', 1 and [], not 1 in [2], 'b' not in 'abc' }}", "('a', [], True, False)"},
  });
}

TEST(Expressions, Printing) {
  check({
      {"{{ 1e15, 1e16, 0.0001, 0.00001, -0.0, 0.1 + 0.2, 1e999 }}",
       "(1000000000000000.0, 1e+16, 0.0001, 1e-05, -0.0, 0.30000000000000004, inf)"},
      {R"({{ ["it's", 'a"b', '\'"', '\t\x00\xa0é\u200b'] }})", R"(["it's", 'a"b', '\'"', '\t\x00\xa0é\u200b'])"},
      {"{{ {'a': 1}.items(), range(9)[1::2], [missing] }}", "(dict_items([('a', 1)]), range(1, 9, 2), [Undefined])"},
      {"{{ huge, huge > 1, huge|tojson }}", "(18446744073709551615, True, '18446744073709551615')"},
  });
}

TEST(Expressions, Undefined) {
  check({
      {"{{ missing ~ 'a', missing|length, missing == other }}", "('a', 0, True)"},
      {"{{ none.a is defined, [1][5] is defined, 1 in missing }}", "(False, False, False)"},
      {"{{ missing|default(1), ''|default(1), ''|default(1, true) }}", "(1, '', 1)"},
      {"{{ missing|items|list, missing is iterable }}", "([], True)"},
  });
}

TEST(Expressions, Access) {
  check({
      {"{{ 'aé😀z'[2], 'aé😀z'[-3], 'aé😀z'[1:3], 'aé😀z'[::-2] }}", "('😀', 'é', 'é😀', 'zé')"},
      {"{{ [1, 2, 3, 4][::-1][1:][::2], [1, 2][5:], [1, 2][-9:1] }}", "([3, 1], [], [1])"},
      {"{{ {'items': 1}.items is callable, {'items': 1}['items'] }}", "(True, 1)"},
      {"{{ {}['items'] is defined, {'pop': 1}.pop is defined }}", "(True, False)"},
      {"{{ {1: 'a'}[1.0], {}.get('a'), {}.get('a', 2) }}", "('a', None, 2)"},
      {"{{ [1, 2, 1].count(1), [1, 2, 1].index(1, 1) }}", "(2, 2)"},
  });
}

TEST(Expressions, StringMethods) {
  check({
      {R"({{ '\u3000\x1c a\u200b\x85'.strip(), 'éaé'.lstrip('èé') }})", R"(('a\u200b', 'aé'))"},
      {"{{ ' a  b c '.split(), ' a  b c '.rsplit(none, 1) }}", "(['a', 'b', 'c'], [' a  b', 'c'])"},
      {"{{ 'a,,b'.split(','), 'a,b,c'.rsplit(',', 1) }}", "(['a', '', 'b'], ['a,b', 'c'])"},
      {R"({{ 'a\r\nb\u2028c\n'.splitlines(), 'a\tb'.expandtabs(3) }})", "(['a', 'b', 'c'], 'a  b')"},
      {"{{ 'éab'.find('a'), 'aba'.rfind('a', 0, 2), 'aaa'.count('aa') }}", "(1, 0, 1)"},
      {"{{ 'ab'.startswith(('x', 'a')), 'abc'.endswith('b', 0, -1) }}", "(True, True)"},
      {"{{ 'aaa'.replace('a', 'b', 2), 'aé'.replace('', '-') }}", "('bba', '-a-é-')"},
      {"{{ 'a=b=c'.partition('='), 'a'.rpartition('=') }}", "(('a', '=', 'b=c'), ('', '', 'a'))"},
      {"{{ 'ßﬁ'.upper(), 'ΟΔΟΣ İ'.lower(), 'ǆa b_c'.title() }}", "('SSFI', 'οδος i̇', 'ǅa B_C')"},
      {"{{ 'a'.center(4, '*'), '-1'.zfill(4), '-'.join('ab') }}", "('*a**', '-001', 'a-b')"},
      {"{{ '12'.isdigit(), ''.isalpha(), 'a1'.islower(), 'ab'.removeprefix('a') }}", "(True, False, True, 'b')"},
  });
}

TEST(Expressions, Formatting) {
  check({
      {"{{ '%s %r %5.1f|%-3d|%03d %#x %%' % ('a', 'b', 2.25, 1, -2, 255) }}", "a 'b'   2.2|1  |-02 0xff %"},
      {"{{ '%(a)s'|format(a=[1]), '%.2s' % 'éèa' }}", "('[1]', 'éè')"},
      {"{{ '{} {!r} {a[0]} {{}}'.format(1, 'b', a=[2]) }}", "1 'b' 2 {}"},
      {"{{ '{0:*^5} {1:+,.1f} {2:04b} {1:.4}'.format('é', 1234.56, 5) }}", "**é** +1,234.6 0101 1.235e+03"},
  });
}

TEST(Expressions, Markup) {
  check({
      {"{{ '<' + '<'|safe + '&' }}", "&lt;<&amp;"},
      {R"({{ '<' ~ '<'|safe, ('<'|safe|trim) + '"' }})", "('<<', Markup('<&#34;'))"},
      {"{{ '<'|e|e, '<'|e|forceescape, ('%s'|safe) % '<' }}", "(Markup('&lt;'), Markup('&amp;lt;'), Markup('&lt;'))"},
      {"{{ ('<'|safe).join('<>'), ['<'|safe, '<']|join }}", "(Markup('&lt;<&gt;'), '<<')"},
  });
}

TEST(Expressions, TextFilters) {
  check({
      {R"({{ 'a\n\nb\n'|indent(2), 'a\n\nb'|indent('>', true, true) }})", R"(('a\n\n  b\n', '>a\n>\n>b'))"},
      {R"({{ "it's a-b"|title, 'aB'|capitalize, 12|replace(1, 3) }})", R"(("It's A-B", 'Ab', '32'))"},
      {"{{ 'one two three'|truncate(9, leeway=0), 'a b_c, d'|wordcount }}", "('one...', 3)"},
      {"{{ 'é /'|urlencode, {'a b': '/'}|urlencode }}", "('%C3%A9%20/', 'a+b=%2F')"},
  });
}

TEST(Expressions, NumberFilters) {
  check({
      {"{{ ' 1_0 '|int, '2.9'|int, 'x'|int(7), 'ff'|int(base=16) }}", "(10, 2, 7, 255)"},
      {"{{ '1e2'|float, none|float, -3|abs }}", "(100.0, 0.0, 3)"},
      {"{{ 2.5|round, 2.675|round(2), 25|round(-1), 1.21|round(1, 'ceil') }}", "(2.0, 2.67, 20, 1.3)"},
  });
}

TEST(Expressions, SequenceFilters) {
  check({
      {"{{ people|selectattr('age', 'gt', 1)|map(attribute='name')|join('+') }}", "x+z"},
      {"{{ people|rejectattr('pet')|map(attribute='pet.0', default='-')|list }}", "['-', '-']"},
      {"{{ [0, 1, 2]|select|list, 'ab'|reject('eq', 'a')|map('upper')|list }}", "([1, 2], ['B'])"},
      {"{{ people|sort(attribute='age,name', reverse=true)|join(attribute='name') }}", "zxY"},
      {"{{ ['b', 'A', 'a']|sort, ['b', 'A', 'a']|unique|list }}", "(['A', 'a', 'b'], ['b', 'A'])"},
      {"{{ {'b': 1, 'A': 2}|dictsort, {'b': 1, 'A': 2}|dictsort(by='value') }}",
       "([('A', 2), ('b', 1)], [('b', 1), ('A', 2)])"},
      {"{{ people|sum(attribute='age'), [1, 3]|max, 'bA'|min, []|first }}", "(5, 3, 'A', Undefined)"},
      {"{{ (people|groupby('age')|last).list|length, 'ab'|reverse }}", "(2, 'ba')"},
      {"{{ range(5)|batch(2, 9)|list, range(5)|slice(2)|list }}", "([[0, 1], [2, 3], [4, 9]], [[0, 1, 2], [3, 4]])"},
      {"{{ 'truthy' if []|select else 'falsy' }}", "truthy"},
  });
}

TEST(Expressions, Json) {
  check({
      {R"({{ {'b': [1.0, none, true], 1: '<é\n\x01"'}|tojson }})", R"({"b": [1.0, null, true], "1": "<é\n\u0001\""})"},
      {"{{ 'é😀'|tojson(ensure_ascii=true), 1e999|tojson }}", R"(('"\\u00e9\\ud83d\\ude00"', 'Infinity'))"},
      {"{{ {'a': [1, {}], 'b': []}|tojson(indent=1) }}", "{\n \"a\": [\n  1,\n  {}\n ],\n \"b\": []\n}"},
      {"{{ {'b': (1, 2), 'a': 0}|tojson(separators=(',', ':'), sort_keys=true) }}", R"({"a":0,"b":[1,2]})"},
  });
}

TEST(Expressions, Tests) {
  check({
      {"{{ true is number, true is integer, 1 is true, 1.0 is float }}", "(True, False, False, True)"},
      {"{{ {} is sequence, 'a' is iterable, none is not none, {} is mapping }}", "(True, True, False, True)"},
      {"{{ 6 is divisibleby 3, 1 is in [1], 0 is sameas false, 'A' is upper }}", "(True, True, False, True)"},
  });
}

TEST(Expressions, Globals) {
  check({
      {"{{ range(5, 0, -2)|list, dict([(1, 2)], a=3), strftime_now('%Y%%')|length }}",
       "([5, 3, 1], {1: 2, 'a': 3}, 5)"},
  });
}

}  // namespace
}  // namespace tandem::jinja
