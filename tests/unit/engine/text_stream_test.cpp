#include "engine/text_stream.h"

#include <random>

#include <gtest/gtest.h>

#include "base/text.h"

namespace tandem::engine {
namespace {

TEST(TextStream, HoldsBackOnlyWhatIsInDoubt) {
  TextStream stream({"STOP"});
  EXPECT_EQ(stream.add("go ST"), "go ");
  EXPECT_EQ(stream.add("AY \xF0\x9F"), "STAY ");
  EXPECT_EQ(stream.add("\x9A\x80S"), "🚀");
  EXPECT_EQ(stream.add("STOP and more"), "S");
  EXPECT_EQ(stream.stopped_by(), "STOP");
  EXPECT_EQ(stream.add("later") + stream.finish(), "");
}

TEST(TextStream, ReplacesBrokenBytesAndDropsACutCharacter) {
  TextStream stream({"!?", ""});
  EXPECT_EQ(stream.add("a\xFF\xC3z\xE2\x82"), "a\uFFFD\uFFFDz");
  EXPECT_EQ(stream.finish(), "");
}

TEST(TextStream, AnySplitGivesTheTextBeforeTheFirstStop) {
  std::mt19937 random(2);
  const auto random_text = [&](size_t length) {
    std::string text;
    while (length-- > 0) text += std::array{"a", "a", "b", "é", "\xFF"}[random() % 5];
    return text;
  };
  for (int round = 0; round < 3000; ++round) {
    const std::vector<std::string> stops{random_text(2 + random() % 4), random_text(3 + random() % 3)};
    const std::string text = random_text(40);
    size_t kept = text.size();
    for (size_t end = 1; end <= text.size() && kept == text.size(); ++end) {
      for (const std::string& stop : stops) {
        if (text.substr(0, end).ends_with(stop)) kept = std::min(kept, end - stop.size());
      }
    }
    TextStream stream(stops);
    std::string out;
    for (size_t at = 0, size = 0; at < text.size(); at += size) out += stream.add(text.substr(at, size = random() % 5));
    ASSERT_EQ(out + stream.finish(), valid_utf8(text.substr(0, kept)));
    ASSERT_EQ(stream.stopped_by().has_value(), kept < text.size());
  }
}

}  // namespace
}  // namespace tandem::engine
