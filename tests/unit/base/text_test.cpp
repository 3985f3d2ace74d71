#include "base/text.h"

#include <array>

#include <gtest/gtest.h>

namespace tandem {
namespace {

TEST(Text, PrintableCannotForgeALineOrDriveATerminal) {
  EXPECT_EQ(printable("a\nerror: \x1b[2J\xC2\x9B é\xFF"), "a\\nerror: \\x1b[2J\\xc2\\x9b é\\xff");
  EXPECT_EQ(quote(std::string(119, 'a') + "é."), "'" + std::string(119, 'a') + "...'");
}

TEST(Text, Utf8RejectsOverlongFormsSurrogatesAndValuesPastTheEnd) {
  for (const char* bad : {"\xC0\x80", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\x80", "\xE2\x82", ""}) {
    EXPECT_EQ(utf8_length(bad), 0U) << printable(bad);
  }
  EXPECT_EQ(utf8_length("\xF4\x8F\xBF\xBFx"), 4U);
  EXPECT_EQ(utf8_complete_prefix("a\xF0\x9F\x9A"), 1U);
  EXPECT_EQ(utf8_complete_prefix("a\xED\xA0"), 3U);
}

TEST(Text, Utf8RoundTripsAndEveryProperPrefixIsUnfinished) {
  for (const char32_t code : {0x7F, 0x80, 0x7FF, 0x800, 0xD7FF, 0xE000, 0xFFFF, 0x10000, 0x40000, 0x10FFFF}) {
    std::string text;
    append_utf8(text, code);
    EXPECT_TRUE(decode_utf8(text + "x").code == code) << printable(text);
    EXPECT_EQ(utf8_complete_prefix(text), text.size());
    for (size_t size = 1; size < text.size(); ++size) EXPECT_EQ(utf8_complete_prefix("é" + text.substr(0, size)), 2U);
  }
  for (const std::string_view hopeless : {"\xC1", "\xE0\x9F", "\xF0\x8F", "\xF4\x90", "\xF5", "\xE2z", "\xBF"}) {
    EXPECT_EQ(utf8_complete_prefix(hopeless), hopeless.size()) << printable(hopeless);
  }
}

TEST(Text, TrimsAndDecodesPercentEscapes) {
  EXPECT_EQ(trim(" \t\r\na b\n"), "a b");
  EXPECT_EQ(trim(" \n"), "");
  EXPECT_EQ(percent_decode("a%2Fb%c3%a9+%2541\\n%g1%4"), "a/bé+%41\\n%g1%4");
}

TEST(Text, Unescapes) { EXPECT_EQ(unescape(R"(a\n\\n\x41\x4g\q\x4\)"), "a\n\\nA\\x4g\\q\\x4\\"); }

TEST(Text, ParsesWholeNumbersOnly) {
  EXPECT_EQ(parse_integer("+12"), 12);
  EXPECT_EQ(parse_real("-1e-2"), -0.01);
  for (const char* bad : {"", "32k", " 1", "1.0", "+-1", "9223372036854775808"})
    EXPECT_FALSE(parse_integer(bad)) << bad;
}

TEST(Text, SuggestsOnlyNearWords) {
  constexpr std::array<std::string_view, 2> kWords{"--top-k", "--repeat-penalty"};
  EXPECT_EQ(nearest_word("--repeat-penality", kWords), "--repeat-penalty");
  EXPECT_EQ(nearest_word("--colour", kWords), std::nullopt);
}

}  // namespace
}  // namespace tandem
