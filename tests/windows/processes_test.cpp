// What only Windows has: a console that closes, and batch files.

#include <cstdlib>
#include <thread>

#include "base/os/child_process.h"
#include "base/os/file.h"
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

}  // namespace
}  // namespace tandem::test
