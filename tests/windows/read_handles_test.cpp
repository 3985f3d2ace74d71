#include "base/os/windows/read_handles.h"

#include "base/os/file.h"
#include "base/os/file_calls.h"
#include "base/os/paths.h"
#include "support/errors.h"
#include "support/temp_dir.h"

namespace tandem::test {
namespace {

Descriptor open_positioned(const std::filesystem::path& path) {
  return Descriptor(os::open_file(path, os::OpenMode::Positioned));
}

/// Reads while the file's first handle is borrowed, as it would be by another thread.
char first_byte_beside_a_read(const Descriptor& file) {
  const win::ReadHandle busy(file.get());
  char byte = 0;
  EXPECT_EQ(os::read_at(file.get(), 0, std::as_writable_bytes(std::span(&byte, 1))), 1);
  return byte;
}

TEST(ReadHandles, DifferWhileBorrowedAndAreUsedAgain) {
  const TempDir folder;
  const Descriptor file = open_positioned(folder.write("model", "a"));
  const auto borrow_two = [&] {
    const win::ReadHandle first(file.get()), second(file.get());
    return std::pair(first.get(), second.get());
  };
  const auto handles = borrow_two();
  EXPECT_NE(handles.first, handles.second);
  EXPECT_EQ(borrow_two(), handles);
}

TEST(ReadHandles, KeepToAFileThatIsReplacedOrDeleted) {
  const TempDir folder;
  const Descriptor replaced = open_positioned(folder.write("replaced", "a"));
  const Descriptor deleted = open_positioned(folder.write("deleted", "b"));
  ASSERT_FALSE(replace_file(folder.write("new", "c"), folder / "replaced"));
  ASSERT_TRUE(os::remove_file(folder / "deleted"));
  EXPECT_EQ(first_byte_beside_a_read(replaced), 'a');
  EXPECT_EQ(first_byte_beside_a_read(deleted), 'b');
}

TEST(ReadHandles, CloseWithTheirFile) {
  const TempDir folder;
  for (const std::string name : {"a", "b"}) {
    EXPECT_EQ(first_byte_beside_a_read(open_positioned(folder.write(name, name))), name[0]);
    const win::Handle alone =
        win::own(CreateFileW((folder / name).c_str(), GENERIC_READ, 0, nullptr, OPEN_EXISTING, 0, nullptr));
    EXPECT_TRUE(alone);
  }
}

}  // namespace
}  // namespace tandem::test
