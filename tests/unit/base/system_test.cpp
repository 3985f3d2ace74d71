#include <array>
#include <fstream>
#include <functional>
#include <vector>

#include "base/os/control_groups.h"
#include "base/os/memory.h"
#include "base/os/output_file.h"
#include "base/os/paths.h"
#include "base/os/platform.h"
#include "base/sizes.h"
#include "support/errors.h"
#include "support/temp_dir.h"

namespace tandem::test {
namespace {

namespace fs = std::filesystem;

std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

TEST(Memory, IsTheLeastOfTheSystemsAndEveryGroups) {
  if (kIsWindows) GTEST_SKIP() << "Windows has no control groups";
  const TempDir root;
  fs::create_directories(root / "proc/self");
  fs::create_directories(root / "sys/fs/cgroup/user/app");
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
  root.write("proc/self/cgroup", "0::/user/app\n");
  root.write("sys/fs/cgroup/user/app/memory.max", "max\n");
  EXPECT_EQ(available_memory(root.path()), 8000 * kKiB);
  root.write("sys/fs/cgroup/user/memory.max", "5000\n");
  root.write("sys/fs/cgroup/user/memory.stat", "anon 1200\nfile 3000\n");
  EXPECT_EQ(available_memory(root.path()), 3800U);
}

TEST(ControlGroups, ThrottlingIsALimitAndNamesMayHoldColons) {
  if (kIsWindows) GTEST_SKIP() << "Windows has no colons in names";
  const TempDir root;
  for (const char* folder : {"proc/self", "sys/fs/cgroup/pods:cri:1"}) fs::create_directories(root / folder);
  root.write("proc/self/cgroup", "0::/pods:cri:1\n");
  root.write("sys/fs/cgroup/pods:cri:1/memory.max", "9000\n");
  EXPECT_EQ(memory_left_in_groups(root.path()), 9000U);
  root.write("sys/fs/cgroup/pods:cri:1/memory.high", "7000\n");
  EXPECT_EQ(memory_left_in_groups(root.path()), 7000U);
}

TEST(ControlGroups, TheTightestQuotaCountsInEitherVersion) {
  const TempDir root;
  for (const char* folder : {"proc/self", "sys/fs/cgroup/user/app", "sys/fs/cgroup/cpu/box"}) {
    fs::create_directories(root / folder);
  }
  root.write("proc/self/cgroup", "0::/user/app\n");
  root.write("sys/fs/cgroup/user/app/cpu.max", "max 100000\n");
  EXPECT_EQ(cores_in_quota(root.path()), SIZE_MAX);
  root.write("sys/fs/cgroup/user/cpu.max", "400000 100000\n");
  EXPECT_EQ(cores_in_quota(root.path()), 4U);
  root.write("sys/fs/cgroup/cpu.max", "250000 100000\n");
  EXPECT_EQ(cores_in_quota(root.path()), 3U);

  root.write("proc/self/cgroup", "4:cpuset:/\n3:cpu,cpuacct:/box\n");
  root.write("sys/fs/cgroup/cpu/box/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/box/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cores_in_quota(root.path()), SIZE_MAX);
  root.write("sys/fs/cgroup/cpu/box/cpu.cfs_quota_us", "20000\n");
  EXPECT_EQ(cores_in_quota(root.path()), 1U);
}

TEST(Memory, ARefusalNamesItsPurpose) {
  EXPECT_THAT(error_of([] { Region(uint64_t{1} << 62, "the KV cache"); }), mentions("the KV cache", "GiB"));
}

TEST(Files, ReadingNamesTheFileAndTheCause) {
  const TempDir folder;
  EXPECT_THAT(error_of([&] { InputFile(folder / "absent"); }), mentions("absent", "No such file"));
  EXPECT_THAT(error_of([&] { InputFile(folder.path()); }), mentions("Is a directory"));
  EXPECT_THAT(error_of([&] { read_file(folder.write("long", "12345"), 4); }), mentions("long", "limit of 4 bytes"));
}

/// Returns once the file system's clock, which may tick only every few milliseconds, has passed the file's times.
void wait_for_a_later_time(const TempDir& folder) {
  std::error_code ignored;
  const auto now = [&] { return modification_time(folder.write("clock", "x"), ignored); };
  for (const auto start = now(); now() == start;) continue;
}

TEST(Files, AWriteInPlaceFailsEveryLaterRead) {
  const TempDir folder;
  const auto overwrite = [](const fs::path& path) { std::fstream(path) << "abcde"; };
  std::vector<std::function<void(const fs::path&)>> changes{overwrite,
                                                            [](const fs::path& path) { fs::resize_file(path, 2); },
                                                            [&](const fs::path& path) {
                                                              const auto before = fs::last_write_time(path);
                                                              overwrite(path);
                                                              fs::last_write_time(path, before);
                                                            },
                                                            [&](const fs::path& path) {
                                                              overwrite(path);
                                                              fs::remove(path);
                                                            }};
  if (kIsWindows) changes.erase(changes.begin() + 2);  // It has no second time to show that the first was put back.
  for (const auto& change : changes) {
    const InputFile file(folder.write("model", "12345"));
    const std::string revision = revision_of(file.path());
    wait_for_a_later_time(folder);
    change(file.path());
    std::array<std::byte, 4> buffer{};
    EXPECT_THROW(file.read(0, buffer), FileChanged);
    EXPECT_THAT(error_of([&] { file.read(0, buffer); }), mentions("model", "overwritten, truncated"));
    EXPECT_EQ(file.revision(), revision);
    EXPECT_NE(revision_of(file.path()), revision);
  }
}

TEST(Files, ReadsThatShareACheckFailIfTheFileChangesAmongThem) {
  const TempDir folder;
  for (const char* later : {"54321", ""}) {
    const InputFile file(folder.write("model", "12345"));
    wait_for_a_later_time(folder);
    std::array<std::byte, 4> buffer{};
    const auto reads = [&] {
      file.read_unchecked(0, buffer);
      std::ofstream(file.path()) << later;
      file.read_unchecked(1, buffer);
    };
    EXPECT_THROW(file.check_after(reads), FileChanged);
  }
}

TEST(Files, AChangeOfNamesLeavesAnOpenFileReadable) {
  const TempDir folder;
  const InputFile file(folder.write("model", "12345"));
  const auto expect_after = [&](const std::function<void()>& change, bool is_replaced) {
    wait_for_a_later_time(folder);
    change();
    std::array<std::byte, 1> buffer{};
    file.read(0, buffer);
    EXPECT_EQ(buffer[0], std::byte{'1'});
    EXPECT_EQ(file.is_replaced(), is_replaced);
  };
  expect_after([&] { fs::create_hard_link(file.path(), folder / "link"); }, false);
  expect_after([&] { fs::remove(folder / "link"); }, false);
  expect_after([&] { fs::rename(file.path(), folder / "old"); }, true);
  expect_after([&] { fs::rename(folder / "old", file.path()); }, false);
  expect_after([&] { EXPECT_FALSE(replace_file(folder.write("new", "abcde"), file.path())); }, true);
}

TEST(Files, ATruncatedMappingReadsAsZerosAndSparesTheOthers) {
  if (kIsWindows) GTEST_SKIP() << "Windows refuses to change a mapped file";
  const TempDir folder;
  const std::string contents(256 * kKiB, 'x');
  const InputFile cut(folder.write("cut", contents));
  const InputFile whole(folder.write("whole", contents));
  const std::span<const std::byte> lost = cut.mapping();
  const std::span<const std::byte> kept = whole.mapping();
  fs::resize_file(cut.path(), 1);
  EXPECT_EQ(lost.back(), std::byte{0});
  EXPECT_THROW(cut.require_unchanged(), FileChanged);
  EXPECT_EQ(kept.back(), std::byte{'x'});
  EXPECT_FALSE(whole.has_changed());
}

TEST(Files, AWriteToAMappedFileIsNoticedThoughItsTimeIsPutBackAndItsNameChanges) {
  if (kIsWindows) GTEST_SKIP() << "Windows refuses to change a mapped file";
  const TempDir folder;
  for (const bool writes : {false, true}) {
    for (const bool removes : {false, true}) {
      const InputFile file(folder.write("mapped", "abcde"));
      EXPECT_EQ(file.mapping().front(), std::byte{'a'});
      const fs::file_time_type modified = fs::last_write_time(file.path());
      if (writes) {
        std::fstream(file.path(), std::ios::in | std::ios::out) << 'x';
        fs::last_write_time(file.path(), modified);
      }
      fs::rename(file.path(), folder / "moved");
      if (removes) fs::remove(folder / "moved");
      EXPECT_EQ(file.has_changed(), writes);
    }
  }
}

TEST(Files, AnOutputReplacesTheOldOneOnlyWhenCommitted) {
  const TempDir folder;
  const fs::path path = folder.write("out", "old");
  OutputFile(path).append(bytes_of("abandoned"));
  EXPECT_FALSE(fs::exists(folder / "out.part"));
  OutputFile(path, OutputFile::Partial::Resume).append(bytes_of("ne"));
  EXPECT_EQ(read_file(path, 100), "old");

  OutputFile resumed(path, OutputFile::Partial::Resume);
  EXPECT_THAT(error_of([&] { resumed.require_space(uint64_t{1} << 60); }), mentions("too full", "needed", "free"));
  resumed.append(bytes_of("w"));
  resumed.commit();
  EXPECT_EQ(read_file(path, 100), "new");
}

}  // namespace
}  // namespace tandem::test
