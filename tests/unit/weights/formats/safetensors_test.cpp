#include "weights/formats/safetensors.h"

#include <array>
#include <random>

#include <fmt/format.h>

#include "support/errors.h"
#include "support/safetensors.h"
#include "support/temp_dir.h"

namespace tandem::formats {
namespace {

using test::error_of;
using test::mentions;
using test::safetensors_bytes;
using testing::ElementsAre;

std::string entry(std::string_view name, std::string_view dtype, std::string_view shape, std::string_view offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":{}}})", name, dtype, shape, offsets);
}

std::string one_tensor(std::string_view name) {
  return safetensors_bytes("{" + entry(name, "F16", "[2]", "[0,4]") + "}", "abcd");
}

std::string two_tensors() {
  constexpr std::array kValues{1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F};
  const std::string header = fmt::format(R"({{"__metadata__":{{"format":"pt"}},{},{}}}  )",
                                         entry("a", "BF16", "[2]", "[24,28]"), entry("b", "F32", "[2,3]", "[0,24]"));
  return safetensors_bytes(header, std::string(reinterpret_cast<const char*>(kValues.data()), 24) + "\x80\x3F\x20\xC1");
}

class Safetensors : public testing::Test {
 protected:
  std::string error_for(std::string_view bytes) {
    return error_of([&] { read_safetensors(dir.write("m.safetensors", bytes)); });
  }
  std::string error_for_entries(const std::string& entries) {
    return error_for(safetensors_bytes("{" + entries + "}", std::string(16, 'x')));
  }
  std::string error_for_index(std::string_view weight_map) {
    dir.write(kSafetensorsIndex, fmt::format(R"({{"weight_map":{}}})", weight_map));
    return error_of([&] { read_safetensors_folder(dir.path()); });
  }

  test::TempDir dir;
};

TEST_F(Safetensors, GivesTensorsInDataOrderWithReversedDims) {
  const std::vector<Tensor> tensors = read_safetensors(dir.write("m", two_tensors()));
  ASSERT_EQ(tensors.size(), 2);
  EXPECT_EQ(tensors[0].name, "b");
  EXPECT_THAT(tensors[0].dims, ElementsAre(3, 2));
  EXPECT_THAT(tensors[0].read_floats(), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_EQ(tensors[1].type, quant::Type::BF16);
  EXPECT_THAT(tensors[1].read_floats(), ElementsAre(1, -10));
}

TEST_F(Safetensors, AcceptsScalarsAndEmptyTensors) {
  EXPECT_EQ(error_for_entries(entry("s", "F32", "[]", "[0,4]") + "," + entry("e", "F32", "[0,5]", "[0,0]")), "");
}

TEST_F(Safetensors, SaysHowMuchOfACutFileIsMissing) {
  const std::string whole = two_tensors();
  for (size_t size = 0; size < whole.size(); ++size) {
    const std::string amount = size >= whole.size() - 28 ? fmt::format(": {} byte", whole.size() - size) : "at least";
    EXPECT_THAT(error_for(whole.substr(0, size)), mentions("m.safetensors", "cut short", amount));
  }
}

TEST_F(Safetensors, NamesWhatAnImpostorIs) {
  EXPECT_THAT(error_for("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"),
              mentions("not a safetensors file: it is a Git LFS pointer"));
  EXPECT_THAT(error_for("<!DOCTYPE html><html></html>"), mentions("HTML"));
  EXPECT_THAT(error_for(R"({"data":{"error":"gone"}})"), mentions("JSON", "gone"));
  EXPECT_THAT(error_for("GGUF and so on"), mentions("is a GGUF file"));
}

TEST_F(Safetensors, BoundsTheHeader) {
  EXPECT_THAT(error_for(std::string("\xFF\xFF\xFF\xFF\0\0\0\0{}", 10)), mentions("over the limit"));
  EXPECT_THAT(error_for_entries("\"a\":" + std::string(100000, '[')), mentions("nested"));
  EXPECT_EQ(error_for_entries(entry("\\\"" + std::string(200, '['), "F16", "[1]", "[0,2]")), "");
  EXPECT_THAT(error_for_entries("\"a\":1e999"), mentions("too large"));
  EXPECT_THAT(error_for_entries("nonsense"), mentions("not valid JSON"));
}

TEST_F(Safetensors, ChecksEveryField) {
  EXPECT_THAT(error_for_entries("\"a\":7"), mentions("'a'", "object"));
  EXPECT_THAT(error_for_entries("\"a\":null"), mentions("a.dtype", "missing"));
  EXPECT_THAT(error_for_entries(entry("a", "F8_E4M3", "[4]", "[0,4]")), mentions("F8_E4M3", "unquantised"));
  EXPECT_THAT(error_for_entries(entry("a", "F32", "[-1]", "[0,4]")), mentions("a.shape[0]", "-1"));
  EXPECT_THAT(error_for_entries(entry("a", "F32", "[1.5]", "[0,4]")), mentions("whole number"));
  EXPECT_THAT(error_for_entries(entry("a", "F32", "[1,1,1,1,1,1,1,1,1]", "[0,4]")), mentions("at most 8"));
  EXPECT_THAT(error_for_entries(entry("a", "F32", "[4294967296,4294967296]", "[0,0]")), mentions("too large"));
  EXPECT_THAT(error_for_entries(entry("a", "F32", "[2]", "[0,4]")), mentions("spans 4", "need 8"));
  EXPECT_THAT(error_for_entries(entry("a", "F32", "[1]", "[4,0]")), mentions("data_offsets[1]"));
  EXPECT_THAT(error_for_entries(entry("a", "F32", "[1]", "[0]")), mentions("a start and an end"));
  EXPECT_THAT(error_for_entries(entry("a", "F32", "[1]", "[18446744073709551611,18446744073709551615]")),
              mentions("too large"));
  EXPECT_THAT(error_for_entries(entry("a", "F32", "[2]", "[0,8]") + "," + entry("b", "F32", "[1]", "[4,8]")),
              mentions("'b' overlaps"));
}

TEST_F(Safetensors, DamageIsRefusedOrLeavesTensorsInsideTheFile) {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    std::string bytes = two_tensors();
    bytes[random() % bytes.size()] = static_cast<char>(round % 2 == 0 ? random() : '0' + random() % 10);
    error_of([&] {
      for (const Tensor& tensor : read_safetensors(dir.write("m", bytes))) {
        EXPECT_LE(tensor.offset + tensor.bytes(), bytes.size());
      }
    });
  }
}

TEST_F(Safetensors, ReadsTheShardsThatTheIndexNames) {
  dir.write("1.safetensors", one_tensor("a"));
  dir.write("2.safetensors", one_tensor("b"));
  dir.write("unlisted.safetensors", one_tensor("c"));
  EXPECT_THAT(error_of([&] { read_safetensors_folder(dir.path()); }), mentions("neither"));
  ASSERT_EQ(error_for_index(R"({"a":"1.safetensors","b":"2.safetensors"})"), "");
  const std::vector<Tensor> tensors = read_safetensors_folder(dir.path());
  ASSERT_EQ(tensors.size(), 2);
  EXPECT_EQ(tensors[1].file->path(), dir / "2.safetensors");
}

TEST_F(Safetensors, RefusesAnIndexThatDisagreesWithTheFolder) {
  dir.write("1.safetensors", one_tensor("a"));
  dir.write("again.safetensors", one_tensor("a"));
  EXPECT_THAT(error_for_index(R"({"a":"1.safetensors","b":"2.safetensors"})"), mentions("shard '2.safetensors'"));
  EXPECT_THAT(error_for_index(R"({"a":"1.safetensors","b":"1.safetensors"})"), mentions("lacks the tensor 'b'"));
  EXPECT_THAT(error_for_index(R"({"a":"1.safetensors","b":"again.safetensors"})"), mentions("earlier shard"));
  EXPECT_THAT(error_for_index("{}"), mentions("empty"));
  const std::string absolute = dir / "1.safetensors";
  for (const std::string_view name : {"../1.safetensors", absolute.c_str(), "..", "", "1.safetensors\\u0000x"}) {
    EXPECT_THAT(error_for_index(fmt::format(R"({{"a":"{}"}})", name)), mentions("beside the index"));
  }
}

}  // namespace
}  // namespace tandem::formats
