// What each system provides in its own way. These run under Wine too.

#include <array>
#include <atomic>
#include <fstream>
#include <limits>
#include <numeric>
#include <thread>
#include <utility>

#include "base/log_setup.h"
#include "base/os/local_time.h"
#include "base/os/memory.h"
#include "base/os/output_file.h"
#include "base/os/paths.h"
#include "base/os/platform.h"
#include "base/os/private_files.h"
#include "base/os/processors.h"
#include "base/os/search.h"
#include "base/os/shared_library.h"
#include "base/sizes.h"
#include "base/thread_pool.h"
#include "support/errors.h"
#include "support/temp_dir.h"

namespace tandem::test {
namespace {

using namespace std::chrono_literals;

void write_whole(const std::filesystem::path& path, std::string_view text) {
  OutputFile file(path);
  file.append(std::as_bytes(std::span(text)));
  file.commit();
}

TEST(Portability, PathsMayBeLongAndInAnyScript) {
  const TempDir folder;
  const std::filesystem::path top = folder / "d\u00E9j\u00E0 \u6A21\u578B \U0001F600";
  const std::filesystem::path deep = top / std::string(200, 'a') / std::string(200, 'b') / "file";
  write_whole(deep, "a\r\nb\x1A\n");
  EXPECT_EQ(read_file(deep, 100), "a\r\nb\x1A\n");
  // Libraries open narrow names.
  std::ofstream((top / "narrow").string()) << "x";
  EXPECT_EQ(read_file(top / "narrow", 100), "x");
}

TEST(Portability, AMappedFileCanBeReplacedAndKeepsItsBytes) {
  const TempDir folder;
  {
    const InputFile file(folder.write("model", "old"));
    const std::span<const std::byte> bytes = file.mapping();
    write_whole(file.path(), "newer");
    EXPECT_EQ(read_file(file.path(), 100), "newer");
    EXPECT_EQ(bytes[0], std::byte{'o'});
    EXPECT_TRUE(file.is_replaced());
    EXPECT_FALSE(file.has_changed());
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Portability, AFileInUseCanBeDeletedAndItsNameUsedAgain) {
  const TempDir folder;
  {
    const InputFile file(folder.write("model", "old"));
    const std::span<const std::byte> bytes = file.mapping();
    file.prefetch(std::array<uint64_t, 1>{0}, 3);
    EXPECT_FALSE(is_socket_file(file.path()));
    EXPECT_FALSE(delete_file(file.path()));
    EXPECT_EQ(delete_file(file.path()), std::errc::no_such_file_or_directory);
    EXPECT_EQ(read_file(folder.write("model", "newer"), 100), "newer");
    EXPECT_EQ(bytes[0], std::byte{'o'});
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Portability, ThreadsReadOneFileAtOnce) {
  const TempDir folder;
  std::vector<uint32_t> numbers(2000);
  std::iota(numbers.begin(), numbers.end(), 0U);
  write_private_file(folder / "numbers", {std::as_bytes(std::span(numbers))});
  const InputFile file(folder / "numbers");
  std::vector<uint32_t> found(numbers.size());
  ThreadPool(4).for_each(found.size(), [&](size_t index, size_t /*thread*/) {
    file.prefetch(std::array<uint64_t, 1>{4 * index}, 4);
    file.read_unchecked(4 * index, std::as_writable_bytes(std::span(&found[index], 1)));
  });
  EXPECT_EQ(found, numbers);
}

TEST(Portability, AScratchFolderGoesWithItsContents) {
  std::filesystem::path path;
  {
    const ScratchFolder folder;
    path = folder.path();
    EXPECT_NE(ScratchFolder().path(), path);
    write_whole(path / "sub/file", "text");
  }
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST(Portability, AWriteToAMappedFileIsRefusedOrNoticed) {
  const TempDir folder;
  const InputFile file(folder.write("model", "old"));
  EXPECT_EQ(file.mapping()[0], std::byte{'o'});
  const bool is_written = !(std::fstream(file.path(), std::ios::in | std::ios::out) << "x" << std::flush).fail();
  EXPECT_EQ(is_written, !kIsWindows);
  EXPECT_EQ(file.has_changed(), is_written);
}

TEST(Portability, ReadsReachPastFourGibibytes) {
  const TempDir folder;
  std::fstream(folder.write("big", ""), std::ios::in | std::ios::out | std::ios::binary).seekp(5 * kGiB) << "end";
  const InputFile file(folder / "big");
  std::array<char, 3> end{};
  file.prefetch(std::array<uint64_t, 2>{5 * kGiB, 1}, end.size());
  file.read(5 * kGiB, std::as_writable_bytes(std::span(end)));
  EXPECT_EQ(std::string_view(end.data(), end.size()), "end");
  EXPECT_EQ(file.mapping().back(), std::byte{'d'});
}

TEST(Portability, ALockExcludesOthersButNotTheirReads) {
  const TempDir folder;
  make_private_folder(folder / "a/b");
  {
    LockedCounter counter(folder / "a/b/count", 0ms);
    EXPECT_EQ(counter.get(), std::nullopt);
    counter.set(7);
    EXPECT_THAT(error_of([&] { LockedCounter(folder / "a/b/count", 0ms); }), mentions("keeps", "locked"));
    EXPECT_EQ(read_file(folder / "a/b/count", 100).size(), 16U);
  }
  EXPECT_EQ(LockedCounter(folder / "a/b/count", 0ms).get(), 7U);
  EXPECT_THAT(error_of([&] { make_private_folder(folder / "a/b/count"); }), mentions("not a folder"));
}

TEST(Portability, WritersOfOnePathTakeTurns) {
  const TempDir folder;
  std::vector<std::jthread> writers;
  for (const char letter : {'a', 'b', 'c'}) {
    writers.emplace_back([&folder, letter] {
      const log::Silence silence;
      for (int turn = 0; turn < 5; ++turn) write_whole(folder / "out", std::string(1000, letter));
    });
  }
  writers.clear();
  const std::string text = read_file(folder / "out", kMiB);
  EXPECT_EQ(text, std::string(1000, text.at(0)));
}

TEST(Portability, AFileInMemoryCanBeReadAndMapped) {
  const std::string_view text = "bytes";
  const std::shared_ptr<const InputFile> file = memory_file(std::as_bytes(std::span(text)));
  EXPECT_EQ(file->size(), 5U);
  EXPECT_EQ(file->mapping().back(), std::byte{'s'});
  EXPECT_FALSE(file->has_changed());
  EXPECT_EQ(memory_file({})->size(), 0U);
}

TEST(Portability, ALinkIsAnotherName) {
  const TempDir folder;
  const std::filesystem::path target = folder.write("target", "text");
  std::filesystem::create_directory(folder / "sub");
  EXPECT_FALSE(link_file("../target", folder / "sub/link"));
  EXPECT_TRUE(std::filesystem::equivalent(target, folder / "sub/link"));
  EXPECT_EQ(link_file("../target", folder / "sub/link"), std::errc::file_exists);
  std::error_code error;
  EXPECT_EQ(real_path(folder / "sub/../target", error), real_path(folder.path(), error) / "target");
  real_path(folder / "absent", error);
  EXPECT_EQ(error, std::errc::no_such_file_or_directory);
}

TEST(Portability, TimesOfFilesAndFoldersKeepFractionsOfASecond) {
  const TempDir folder;
  const auto time = std::chrono::floor<std::chrono::seconds>(std::chrono::file_clock::now()) - 1h + 250ms;
  for (const std::filesystem::path& path : {folder.write("file", ""), folder.path()}) {
    std::error_code error = set_modification_time(path, time);
    EXPECT_EQ(modification_time(path, error), time);
  }
}

TEST(Portability, WindowsForbidsMoreNames) {
  for (const char* name : {"a:b", "a\\b", "a?", "a.", "a ", "NUL", "con.gguf", "Com1 .x", "a\x01"})
    EXPECT_EQ(is_possible_file_name(name), !kIsWindows) << name;
  for (const char* name : {"", "..", "a/b"}) EXPECT_FALSE(is_possible_file_name(name)) << name;
  for (const char* name : {".a", "config.json", "com10", "command"}) EXPECT_TRUE(is_possible_file_name(name)) << name;
  for (const char* path : {"//host/share", R"(\\host\share)", R"(\/host)", R"(\??\UNC\host)"})
    EXPECT_EQ(is_network_path(path), kIsWindows) << path;
  EXPECT_FALSE(is_network_path("C:/folder"));
}

TEST(Portability, TimesAreWrittenAsGlibcDoes) {
  EXPECT_EQ(format_local_time("\u5E74 %% %Q %"), "\u5E74 % %Q %");
  EXPECT_EQ(format_local_time("%Y-%m-%d %l %_j").size(), 17U);
  EXPECT_NE(format_local_time("%-m").at(0), '0');
  EXPECT_EQ(format_local_time(std::string(256, 'x')), "");
}

TEST(Portability, TheMachineIsKnown) {
  EXPECT_GE(processors().hardware_threads, processors().cores);
  EXPECT_FALSE(processors().nodes.empty());
  EXPECT_GT(available_memory(), kMiB);
  const Region region(64 * kMiB, "a test");
  EXPECT_EQ(region.data()[region.size() - 1], std::byte{0});
  EXPECT_FALSE(SharedLibrary::open("no-such-library.dll").has_value());
}

TEST(Portability, TheSteadyClockIsNotTheTimeOfDay) {
  EXPECT_LT(std::chrono::steady_clock::now().time_since_epoch(),
            std::chrono::system_clock::now().time_since_epoch() / 2);
}

TEST(Portability, ASearchFindsTheFirstMatch) {
  std::string text = "a";
  for (std::string earlier = "b"; text.size() < 300;) {
    earlier.insert(0, text);
    std::swap(text, earlier);
  }
  for (size_t start = 0; start < 60; ++start) {
    for (const char* ending : {"a", "b", "bb"}) {
      const std::string wanted = text.substr(start, start) + ending;
      EXPECT_EQ(find_in_linear_time(text, wanted), text.find(wanted)) << wanted;
    }
  }
}

// Each of these has gone wrong with some version of MinGW.
TEST(Portability, AThreadHasALargeStackFullPrecisionAndItsOwnObjects) {
  static std::atomic<int> intact = 0;
  static thread_local bool has_run = false;
  struct Witness {
    std::string text = std::string(100, 'x');
    Witness() = default;
    Witness(const Witness&) = delete;
    Witness& operator=(const Witness&) = delete;
    ~Witness() { intact += has_run && text == std::string(100, 'x') ? 1 : 0; }
  };
  for (int round = 0; round < 20; ++round) {
    std::thread([] {
      has_run = true;
      thread_local const Witness witness;
      std::array<volatile char, 4 * kMiB> deep{};
      deep.front() = witness.text[0];
      const volatile long double one = 1;
      EXPECT_GT(one + std::numeric_limits<long double>::epsilon(), one);
    }).join();
  }
  EXPECT_EQ(intact.exchange(0), 20);
}

}  // namespace
}  // namespace tandem::test
