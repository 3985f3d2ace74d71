#include "engine/cache/disk_store.h"

#include <fstream>

#include <gmock/gmock.h>

#include "base/log.h"
#include "base/sizes.h"
#include "engine/cache/disk_namespace.h"
#include "support/tiny_model.h"

namespace tandem::disk {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr uint64_t kThirtyEntries = kKiB * 4 * 30;

class Storing : public testing::Test {
 protected:
  Storing() { log::set_level(log::Level::Error); }

  static Entry page(uint8_t sequence, uint64_t position) { return {Kind::Page, position, {sequence}}; }

  void write(Store& store, uint8_t sequence, uint64_t pages) {
    for (uint64_t position = 1; position <= pages; ++position) {
      EXPECT_TRUE(store.write(space, page(sequence, position), contents, start + sequence * 1s));
    }
  }

  uint64_t leading_pages(const Store& store, uint8_t sequence) const {
    uint64_t count = 0;
    while (store.has(space, page(sequence, count + 1))) ++count;
    return count;
  }

  test::TempDir folder;
  Namespace space{"model"};
  Stamp start = Stamp::clock::now();
  std::vector<std::byte> contents = std::vector<std::byte>(200, std::byte{7});
};

TEST_F(Storing, AChangeToAnyByteOrToTheLengthIsNoticed) {
  Store store(folder / "cache", kMiB);
  const fs::path path = store.root() / "model" / page(1, 1).file_name();
  std::vector<std::byte> read(contents.size());
  for (size_t offset = 0; offset <= kHeaderBytes + contents.size(); ++offset) {
    write(store, 1, 1);
    ASSERT_TRUE(store.read(space, page(1, 1), read));
    ASSERT_EQ(read, contents);
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    const int byte = file.seekg(static_cast<std::streamoff>(offset)).peek();
    file.clear();
    file.seekp(static_cast<std::streamoff>(offset)).put(static_cast<char>(byte ^ 1)).flush();
    ASSERT_FALSE(store.read(space, page(1, 1), read)) << offset;
    ASSERT_FALSE(fs::exists(path));
  }
}

TEST_F(Storing, TheOldestSequenceGoesFirstAndFromItsEnd) {
  Store store(folder / "cache", kThirtyEntries);
  write(store, 1, 12);
  write(store, 2, 12);
  for (uint64_t position = 1; position <= 12; ++position) store.refresh(space, page(1, position), start + 1min);
  write(store, 3, 10);
  EXPECT_EQ(leading_pages(store, 1), 12U);
  EXPECT_EQ(leading_pages(store, 2), 8U);
  EXPECT_EQ(leading_pages(store, 3), 10U);
}

TEST_F(Storing, ASequenceLargerThanTheStoreKeepsItsStart) {
  Store store(folder / "cache", kThirtyEntries);
  write(store, 1, 100);
  EXPECT_THAT(leading_pages(store, 1), testing::AllOf(testing::Ge(24U), testing::Le(30U)));
}

TEST_F(Storing, ALowerLimitCutsThousandsOfEntriesNearTheRightPlace) {
  Store roomy(folder / "cache", kGiB);
  for (uint8_t sequence = 1; sequence <= 5; ++sequence) write(roomy, sequence, 1000);
  const Store tight(folder / "cache", kKiB * 4 * 2500);
  EXPECT_EQ(leading_pages(tight, 2), 0U);
  EXPECT_THAT(leading_pages(tight, 3), testing::AllOf(testing::Ge(450U), testing::Le(500U)));
  EXPECT_EQ(leading_pages(tight, 4), 1000U);
}

TEST_F(Storing, StoresThatShareAFolderShareItsLimitAndLeaveOtherFilesAlone) {
  Store one(folder / "cache", kThirtyEntries);
  Store other(folder / "cache", kThirtyEntries);
  std::ofstream(one.root() / "notes.txt") << "mine";
  write(one, 1, 20);
  write(other, 2, 20);
  EXPECT_LE(leading_pages(one, 1) + leading_pages(one, 2), 30U);
  EXPECT_TRUE(fs::exists(one.root() / "notes.txt"));
}

TEST_F(Storing, ANamespaceFollowsAllThatDecidesTheBitsAndNotTheFilesName) {
  Store store(folder / "cache", kMiB);
  test::TinyModel model({});
  const ops::Rope rope{.frequencies = {1, 0.5}};
  const auto root = [&](const formats::Gguf& gguf, const ops::Rope& turns, ops::KvTypes types = {},
                        std::string_view arithmetic = "a") {
    return find_namespace(store, gguf, {&turns, 1}, types, arithmetic).root;
  };
  const Sha256 usual = root(model.open(), rope);
  EXPECT_EQ(root(test::TinyModel({}).open(), rope), usual);
  EXPECT_NE(root(model.open("qwen3.attention.layer_norm_rms_epsilon=float:0.001"), rope), usual);
  EXPECT_NE(root(model.open(), {.frequencies = {1, 0.25}}), usual);
  EXPECT_NE(root(model.open(), {.frequencies = {1, 0.5}, .magnitude = 2}), usual);
  EXPECT_NE(root(model.open(), rope, {.values = ops::KvType::F32}), usual);
  EXPECT_NE(root(model.open(), rope, {}, "b"), usual);
  model.tensors.at("blk.1.ffn_up.weight").bytes[1001] ^= std::byte{1};
  EXPECT_NE(root(model.open(), rope), usual);
}

}  // namespace
}  // namespace tandem::disk
