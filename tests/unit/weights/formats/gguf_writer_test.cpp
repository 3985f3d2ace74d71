#include "weights/formats/gguf_writer.h"

#include "base/sizes.h"
#include "support/errors.h"
#include "support/temp_dir.h"
#include "weights/formats/gguf.h"
#include "weights/formats/gguf_bytes.h"

namespace tandem::formats {
namespace {

using namespace test;

/// Produces its values one at a time.
TensorToWrite floats(std::string name, const std::vector<float>& values) {
  return {std::move(name), quant::Type::F32, {values.size()}, [values](const ByteSink& sink) {
            for (const float& value : values) sink(std::as_bytes(std::span(&value, 1)));
          }};
}

template <class... Scalars>
void set_each(Metadata& metadata, const Scalars&... scalars) {
  for (const Value& value :
       {Value(scalars)..., Value(std::vector{scalars, Scalars()})..., Value(std::vector<Scalars>())...}) {
    metadata.set(std::to_string(metadata.entries().size()), value);
  }
}

TEST(GgufWriter, LaysOutTheFormatsBytes) {
  const TempDir folder;
  Metadata metadata;
  metadata.set("z", uint64_t{7});
  metadata.set("a", std::vector{true, false});
  write_gguf(folder / "m.gguf", metadata, std::vector{floats("x", {1, 2}), floats("y", {3})});
  const GgufBytes expected{{key("z", 10, raw(uint64_t{7})), key("a", 9, raw(7U, uint64_t{2}, true, false))},
                           {tensor("x", {2}), tensor("y", {1}, 0, 32)},
                           raw(1.0F, 2.0F) + std::string(24, '\0') + raw(3.0F) + std::string(28, '\0')};
  EXPECT_EQ(read_file(folder / "m.gguf", kMiB), expected.whole());
}

TEST(GgufWriter, EveryValueComesBack) {
  const TempDir folder;
  Metadata metadata;
  set_each(metadata, uint8_t{200}, int8_t{-2}, uint16_t{60000}, int16_t{-3}, 4000000000U, -4, 0.1F, true,
           std::string("a\0b", 3), UINT64_MAX, INT64_MIN, 0.1);
  metadata.set("general.alignment", 128U);
  // Both cross the reader's buffer several times.
  metadata.set("text", std::string(200001, 'x'));
  metadata.set("tokens", std::vector<std::string>(20000, "token"));
  write_gguf(folder / "m.gguf", metadata, std::vector{floats("x", {1}), floats("y", {2})});

  const Gguf gguf = Gguf::open(folder / "m.gguf");
  ASSERT_EQ(gguf.metadata().entries().size(), metadata.entries().size());
  for (size_t i = 0; i < metadata.entries().size(); ++i) {
    EXPECT_EQ(gguf.metadata().entries()[i].key, metadata.entries()[i].key);
    EXPECT_TRUE(gguf.metadata().entries()[i].value == metadata.entries()[i].value) << i;
  }
  EXPECT_EQ(gguf.find("y")->offset, gguf.find("x")->offset + 128);
  EXPECT_EQ(gguf.find("y")->read_floats()[0], 2);
}

TEST(GgufWriter, LeavesNothingBehindWhenItFails) {
  const TempDir folder;
  const auto write = [&](const std::vector<TensorToWrite>& tensors) {
    return error_of([&] { write_gguf(folder / "m.gguf", Metadata(), tensors); });
  };
  const auto failing = [](const ByteSink&) { fail("no source"); };
  EXPECT_THAT(write({floats("x", {1}), floats("x", {1})}), mentions("m.gguf", "'x' appears twice"));
  EXPECT_THAT(write({floats(std::string(64, 'x'), {1})}), mentions("63 bytes"));
  EXPECT_THAT(write({{"x", quant::Type::Q8_0, {16, 2}, failing}}), mentions("rows of 16"));
  EXPECT_THAT(write({floats("x", {1}), {"y", quant::Type::F32, {1}, failing}}), mentions("no source"));
  EXPECT_THROW(write({{"x", quant::Type::F32, {2}, floats("x", {1}).produce}}), std::logic_error);

  std::vector<TensorToWrite> petabytes(1000, {"", quant::Type::F32, {1024 * kGiB}, failing});
  for (size_t i = 0; i < petabytes.size(); ++i) petabytes[i].name = std::to_string(i);
  EXPECT_THAT(write(petabytes), mentions("disk is too full"));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace tandem::formats
