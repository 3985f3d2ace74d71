// What only Windows has: a console that closes, batch files, and pipes that cannot be waited on.

#include <cstdlib>
#include <thread>

#include "base/os/child_process.h"
#include "base/os/file.h"
#include "base/os/piped_input.h"
#include "base/os/process.h"
#include "base/os/windows/api.h"
#include "support/errors.h"
#include "support/temp_dir.h"

namespace tandem::test {
namespace {

/// Runs the handlers on a new thread, as the system does, and exits with the seconds that are left.
[[noreturn]] void exit_on_console_event(DWORD event) {
  defer_termination_signals();
  std::thread(win::optional_function<DWORD WINAPI(uintptr_t)>(L"kernelbase", "CtrlRoutine"), event).detach();
  const std::chrono::seconds left = wait_for_termination().value_or(std::chrono::seconds(100));
  TerminateProcess(GetCurrentProcess(), static_cast<UINT>(left.count()));
  std::abort();
}

TEST(ConsoleDeathTest, OnlyClosingTheWindowLimitsTheTimeToStop) {
  EXPECT_EXIT(exit_on_console_event(CTRL_BREAK_EVENT), testing::ExitedWithCode(100), "");
  EXPECT_EXIT(exit_on_console_event(CTRL_CLOSE_EVENT), testing::ExitedWithCode(5), "");
}

TEST(BatchFiles, TakeNoProgramFromTheCurrentFolder) {
  const TempDir folder;
  ChildProcess child({.program = folder.write("an agent.cmd", "@echo %NoDefaultCurrentDirectoryInExePath% %1\r\n"),
                      .arguments = {"a b"},
                      .output_file = folder / "out"});
  EXPECT_EQ(child.wait(std::chrono::minutes(1)), 0);
  EXPECT_EQ(read_file(folder / "out", 100), "1 \"a b\"\r\n");
}

TEST(BatchFiles, RefuseALineBreakThatWouldStartAnotherCommand) {
  const TempDir folder;
  const ChildCommand command{.program = folder.write("agent.bat", ""), .arguments = {"a\nb"}};
  EXPECT_THAT(error_of([&] { ChildProcess{command}; }), mentions("line break"));
}

/// Wine cannot peek into a pipe of the host's, so only one that is made here behaves as on Windows.
class PipedInput : public testing::Test {
 protected:
  void SetUp() override {
    HANDLE reader = nullptr, writer = nullptr;
    ASSERT_NE(CreatePipe(&reader, &writer, nullptr, 0), 0);
    reader_ = win::own(reader);
    writer_ = win::own(writer);
    SetStdHandle(STD_INPUT_HANDLE, reader);
  }
  void TearDown() override { SetStdHandle(STD_INPUT_HANDLE, usual_); }

  HANDLE usual_ = GetStdHandle(STD_INPUT_HANDLE);
  win::Handle reader_, writer_;
};

TEST_F(PipedInput, IsGivenUpWhileSilent) {
  EXPECT_TRUE(stdin_is_piped());
  EXPECT_FALSE(wait_for_stdin(std::chrono::milliseconds(30)));
}

TEST_F(PipedInput, IsReadyOnceBytesArrive) {
  const std::jthread writing([&] {
    DWORD written = 0;
    WriteFile(writer_.get(), "late", 4, &written, nullptr);
  });
  EXPECT_TRUE(wait_for_stdin(std::chrono::minutes(1)));
}

TEST_F(PipedInput, IsReadyAtItsEnd) {
  writer_.reset();
  EXPECT_TRUE(wait_for_stdin(std::chrono::minutes(1)));
}

TEST_F(PipedInput, IsAbsentWithoutAHandle) {
  SetStdHandle(STD_INPUT_HANDLE, nullptr);
  EXPECT_FALSE(stdin_is_piped());
}

}  // namespace
}  // namespace tandem::test
