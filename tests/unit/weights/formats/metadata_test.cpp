#include "weights/formats/metadata.h"

#include <cmath>

#include "support/errors.h"

namespace tandem::formats {
namespace {

using namespace test;
using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

Metadata holding(Value value) {
  Metadata metadata("m.gguf");
  metadata.set("k", std::move(value));
  return metadata;
}

Metadata overridden(Value value, std::string_view overrides) {
  Metadata metadata = holding(std::move(value));
  for (const Override& change : parse_overrides(overrides)) metadata.apply(change);
  return metadata;
}

std::string refusal(const Value& value, std::string_view overrides) {
  return error_of([&] { overridden(value, overrides); });
}

TEST(Metadata, AbsentKeysGiveNothing) {
  const Metadata empty;
  EXPECT_FALSE(empty.find("k") || empty.integer("k", 0, 1) || empty.real("k", 0, 1) || empty.boolean("k") ||
               empty.string("k") || empty.integers("k") || empty.reals("k") || empty.strings("k"));
}

TEST(Metadata, NumbersMayHaveAnyWidth) {
  for (const Value& five :
       std::vector<Value>{uint8_t{5}, int8_t{5}, uint16_t{5}, int16_t{5}, 5U, 5, uint64_t{5}, int64_t{5}}) {
    EXPECT_EQ(holding(five).integer("k", 5, 5), 5);
    EXPECT_EQ(holding(five).real("k", 5, 5), 5);
  }
  EXPECT_EQ(holding(0.5F).real("k", 0, 1), 0.5);
  EXPECT_EQ(holding(0.1).real("k", 0, 1), 0.1);
  EXPECT_THAT(*holding(std::vector<int8_t>{-1, 2}).integers("k"), ElementsAre(-1, 2));
}

TEST(Metadata, RefusesValuesOutOfRange) {
  EXPECT_THAT(error_of([] { holding(0U).integer("k", 1, 8); }), mentions("m.gguf: k is 0", "from 1 to 8"));
  EXPECT_THAT(error_of([] { holding(int8_t{9}).integer("k", 1, 8); }), mentions("k is 9"));
  EXPECT_THAT(error_of([] { holding(UINT64_MAX).integer("k", -1, 8); }), mentions("18446744073709551615"));
  EXPECT_THAT(error_of([] { holding(std::vector{UINT64_MAX}).integers("k"); }), mentions("too large"));
  EXPECT_THAT(error_of([] { holding(1.5F).real("k", 0, 1); }), mentions("k is 1.5"));
  EXPECT_THAT(error_of([] { holding(NAN).real("k", -INFINITY, INFINITY); }), mentions("k is nan"));
}

TEST(Metadata, RefusesValuesOfAnotherType) {
  EXPECT_THAT(error_of([] { holding(1.0F).integer("k", 0, 1); }), mentions("m.gguf: k", "float32", "an integer"));
  EXPECT_THAT(error_of([] { holding(true).integer("k", 0, 1); }), mentions("bool", "an integer"));
  EXPECT_THAT(error_of([] { holding("1"s).real("k", 0, 1); }), mentions("string", "a number"));
  EXPECT_THAT(error_of([] { holding(1).boolean("k"); }), mentions("int32", "a bool"));
  EXPECT_THAT(error_of([] { holding(std::vector{"a"s}).string("k"); }), mentions("array of string"));
  EXPECT_THAT(error_of([] { holding(std::vector{true}).integers("k"); }), mentions("array of bool"));
  EXPECT_THAT(error_of([] { holding(std::vector{1}).reals("k"); }), mentions("array of int32"));
  EXPECT_THAT(error_of([] { holding("a"s).strings("k"); }), mentions("an array of strings"));
}

TEST(Metadata, KeepsKeysInTheOrderTheyCame) {
  Metadata metadata = holding(1);
  metadata.set("a", 2);
  metadata.set("k", 3);
  ASSERT_EQ(metadata.entries().size(), 2U);
  EXPECT_TRUE(metadata.entries()[0].key == "k" && metadata.entries()[0].value == Value(3));
  EXPECT_EQ(metadata.entries()[1].key, "a");
}

TEST(Overrides, ParseEachTypeAndCsvQuoting) {
  const auto list = parse_overrides(R"(a=int:-8,b=float:1e-6,c=bool:false,"d=str:x,""y""",e=str:u=v:"w",f=str:)");
  ASSERT_EQ(list.size(), 6U);
  EXPECT_EQ(std::get<int64_t>(list[0].value), -8);
  EXPECT_EQ(std::get<double>(list[1].value), 1e-6);
  EXPECT_FALSE(std::get<bool>(list[2].value));
  EXPECT_EQ(list[3].key, "d");
  EXPECT_EQ(std::get<std::string>(list[3].value), R"(x,"y")");
  EXPECT_EQ(std::get<std::string>(list[4].value), R"(u=v:"w")");
  EXPECT_EQ(std::get<std::string>(list[5].value), "");
}

TEST(Overrides, BadSyntaxIsAUsageError) {
  for (const char* text :
       {"", "k", "k=8", "k:int=8", "=int:8", "k=int:", "k=int:8x", "k=int:1.5", "k=u32:8", "k=float:nan",
        "k=float:1e999", "k=int:9223372036854775808", "k=bool:1", "k=str:a,b", "\"k=str:a"}) {
    EXPECT_THROW(parse_overrides(text), UsageError) << text;
    EXPECT_THAT(error_of([&] { parse_overrides(text); }), mentions("--override-kv '"));
  }
}

TEST(Overrides, KeepTheFilesTypeAndTheLastWins) {
  EXPECT_TRUE(*overridden(uint8_t{1}, "k=int:2,k=int:255").find("k") == Value(uint8_t{255}));
  EXPECT_TRUE(*overridden(1.0F, "k=float:0.1").find("k") == Value(0.1F));
  EXPECT_EQ(overridden(false, "k=bool:true").boolean("k"), true);
  EXPECT_EQ(overridden("a"s, "k=str:b").string("k"), "b");
  EXPECT_EQ(overridden(1, "new=int:1,new=str:x").string("new"), "x");
}

TEST(Overrides, MustSuitTheFilesType) {
  EXPECT_THAT(refusal(8U, "k=float:8"), mentions("--override-kv", "uint32", "m.gguf", "k=int:"));
  EXPECT_THAT(refusal(8U, "k=int:4,k=str:4"), mentions("k=int:"));
  EXPECT_THAT(refusal(1.0F, "k=int:8"), mentions("k=float:"));
  EXPECT_THAT(refusal(true, "k=int:1"), mentions("k=bool:"));
  EXPECT_THAT(refusal("a"s, "k=bool:true"), mentions("k=str:"));
  EXPECT_THAT(refusal(8U, "k=int:-1"), mentions("cannot hold -1", "0 to 4294967295"));
  EXPECT_THAT(refusal(8U, "k=int:4294967304"), mentions("cannot hold"));
  EXPECT_THAT(refusal(1.0F, "k=float:-1e39"), mentions("cannot hold"));
  EXPECT_THAT(refusal(1.0F, "k=float:1e-60"), mentions("cannot hold"));
  EXPECT_THAT(refusal(std::vector{1}, "k=int:1"), mentions("arrays cannot"));
  EXPECT_THAT(refusal(1, "split.count=int:1"), mentions("layout"));
}

TEST(Overrides, AreBlamedInsteadOfTheFile) {
  const Metadata metadata = overridden(8U, "k=int:0,new=str:x");
  EXPECT_THAT(error_of([&] { metadata.integer("k", 1, 8); }), mentions("--override-kv: k is 0"));
  EXPECT_THAT(error_of([&] { metadata.integer("new", 1, 8); }), mentions("--override-kv: new has the type string"));
  EXPECT_THAT(error_of([&] { metadata.reject("other", "is missing"); }), mentions("m.gguf: other is missing; "));
}

TEST(Overrides, AreUnusedUntilSomeCopyIsAsked) {
  const Metadata metadata = overridden(8U, "k=int:1,k=int:2,new=int:1");
  EXPECT_THAT(metadata.unused_overrides(), ElementsAre("k", "new"));
  metadata.integer("k", 0, 9);
  EXPECT_THAT(metadata.unused_overrides(), ElementsAre("new"));
  Metadata(metadata).find("new");
  EXPECT_THAT(metadata.unused_overrides(), IsEmpty());
}

}  // namespace
}  // namespace tandem::formats
