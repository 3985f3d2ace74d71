#include "base/json.h"

#include <nlohmann/json.hpp>

#include "support/errors.h"

namespace tandem {
namespace {

using namespace test;

TEST(Json, KeepsKeyOrderAndTheLastOfRepeatedKeys) {
  EXPECT_EQ(to_text(parse_json(R"({"b": 1, "a": [{}], "b": "\ud83d"})", "it")), "{\"b\":\"\uFFFD\",\"a\":[{}]}");
}

TEST(Json, EnforcesEachLimit) {
  const auto error_for = [](std::string_view text, JsonLimits limits) {
    return error_of([&] { parse_json(text, "it", limits); });
  };
  EXPECT_EQ(error_for("[[[]]]", {.depth = 2}), "it is nested more than 2 deep; flatten it");
  EXPECT_EQ(error_for("[1, 2]", {.values = 2}), "it holds more than 2 values; send fewer");
  EXPECT_THAT(error_for(R"({"": {"a": 1, "b": 2}})", {.members = 1}), mentions("more than 1 members"));
  EXPECT_EQ(parse_json(R"({"x": {"a": 1, "b": 2}})", "it", {.members = 1, .large_member = "x"})["x"].size(), 2U);
  EXPECT_THAT(error_for(R"("\ud83d")", {.repairs_surrogates = false}), mentions("not valid JSON at byte"));
  EXPECT_EQ(error_for("[1", {}), "it is not valid JSON: it ends too early");
}

TEST(Json, FieldsOfARequestNameTheirPath) {
  const Json request = parse_json(R"({"a": [{"n": 3.0, "none": null}]})", "it");
  const Field item = Field(request)["a"].items().at(0);
  EXPECT_EQ(item["n"].integer(), 3);
  EXPECT_TRUE(item.has("none") && !item["none"] && !item.has("absent"));
  EXPECT_EQ(error_of([&] { item["x"]["y"].string(); }), "'a[0].x.y' is missing; it must be a string");
}

TEST(Json, FieldsOfADocumentKeepItAliveAndNameIt) {
  std::string text = R"({"vocab": {"half": 0.5)";
  for (int id = 1; id < 5000; ++id) text += fmt::format(R"(, "{0}": {0})", id);
  const Field vocab = Field::parse(text + "}}", "f.json", "mend it")["vocab"];
  EXPECT_EQ(vocab.members().back().second.integer(), 4999);
  EXPECT_EQ(error_of([&] { vocab["half"].integer(); }), "f.json: 'vocab.half' must be a whole number; mend it");
  EXPECT_EQ(error_of([&] { vocab["x"].real(); }), "f.json: 'vocab.x' is missing; mend it");
}

}  // namespace
}  // namespace tandem
