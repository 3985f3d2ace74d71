#include "base/os/process.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cwchar>

#include <fcntl.h>
#include <io.h>

#include "base/log.h"
#include "base/os/file.h"
#include "base/os/windows/api.h"
#include "base/utf8.h"

namespace tandem {
namespace {

/// The console outlives this process, so what is changed in it is put back.
struct ConsoleSettings {
  UINT input_page = GetConsoleCP(), output_page = GetConsoleOutputCP();
  std::vector<std::pair<HANDLE, DWORD>> modes;
};

ConsoleSettings* earlier_console = nullptr;

void restore_console() {
  SetConsoleCP(earlier_console->input_page);
  SetConsoleOutputCP(earlier_console->output_page);
  for (const auto& [handle, mode] : earlier_console->modes) SetConsoleMode(handle, mode);
}

/// Handlers run from the last that was added, so this one is reached only if the process is about to end.
BOOL WINAPI restore_console_and_end(DWORD /*event*/) {
  restore_console();
  // ExitProcess would run the destructors of libraries that other threads are using.
  return TerminateProcess(GetCurrentProcess(), STATUS_CONTROL_C_EXIT);
}

void prepare_console() {
  earlier_console = new ConsoleSettings;
  for (const DWORD stream : {STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE}) {
    HANDLE handle = GetStdHandle(stream);
    if (DWORD mode = 0; GetConsoleMode(handle, &mode) != 0) earlier_console->modes.emplace_back(handle, mode);
  }
  for (const auto& [handle, mode] : earlier_console->modes) {
    if (handle != GetStdHandle(STD_INPUT_HANDLE))
      SetConsoleMode(handle, mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
  SetConsoleCP(CP_UTF8);
  SetConsoleOutputCP(CP_UTF8);
  std::atexit(restore_console);
  SetConsoleCtrlHandler(restore_console_and_end, TRUE);
}

/// Windows otherwise slows a process whose window is not in front, and keeps it on a hybrid processor's efficient
/// cores.
void refuse_throttling() {
  PROCESS_POWER_THROTTLING_STATE state{.Version = PROCESS_POWER_THROTTLING_CURRENT_VERSION,
                                       .ControlMask = PROCESS_POWER_THROTTLING_EXECUTION_SPEED};
  if (auto* set = win::optional_function<decltype(SetProcessInformation)>(L"kernel32", "SetProcessInformation"))
    set(GetCurrentProcess(), ProcessPowerThrottling, &state, sizeof state);
}

/// Some consoles show a character that two writes share as two faulty ones, and a token may end within one.
void write_to_console(std::string_view text) {
  static std::string unfinished;
  const size_t whole = utf8_complete_prefix(unfinished.append(text));
  const std::wstring wide = win::to_utf16(std::string_view(unfinished).substr(0, whole));
  unfinished.erase(0, whole);
  DWORD count = 0;
  if (!wide.empty() && WriteConsoleW(GetStdHandle(STD_OUTPUT_HANDLE), wide.data(), static_cast<DWORD>(wide.size()),
                                     &count, nullptr) == 0)
    fail_io("write to", "standard output", last_os_error());
}

std::atomic<bool> interrupted = false;

BOOL WINAPI note_interrupt(DWORD event) { return event == CTRL_C_EVENT && !interrupted.exchange(true) ? TRUE : FALSE; }

std::atomic<bool> is_closing = false;

HANDLE termination_requests() {
  static HANDLE semaphore = CreateSemaphoreW(nullptr, 0, LONG_MAX, nullptr);
  return semaphore;
}

BOOL WINAPI note_termination(DWORD event) {
  if (event == CTRL_LOGOFF_EVENT) return TRUE;  // Only a service gets it, and for another's session.
  const bool is_key = event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
  if (!is_key) is_closing = true;
  ReleaseSemaphore(termination_requests(), 1, nullptr);
  // When the window closes, the process ends as soon as this returns, or else some seconds later.
  if (!is_key) Sleep(INFINITE);
  return TRUE;
}

}  // namespace

std::optional<std::string> environment_variable(std::string_view name) {
  const std::wstring key = win::to_utf16(name);
  std::wstring value(GetEnvironmentVariableW(key.c_str(), nullptr, 0), L'\0');
  if (value.size() <= 1) return std::nullopt;
  value.resize(GetEnvironmentVariableW(key.c_str(), value.data(), static_cast<DWORD>(value.size())));
  return win::to_utf8(value);
}

std::vector<std::string> environment_names() {
  const std::unique_ptr<wchar_t, decltype(&FreeEnvironmentStringsW)> block(GetEnvironmentStringsW(),
                                                                           FreeEnvironmentStringsW);
  std::vector<std::string> names;
  for (const wchar_t* entry = block.get(); entry != nullptr && *entry != 0; entry += std::wcslen(entry) + 1) {
    // Those that start with "=" are each drive's current folder.
    if (*entry != L'=') names.push_back(win::to_utf8({entry, std::wcscspn(entry, L"=")}));
  }
  return names;
}

std::string host_name() {
  std::array<wchar_t, 256> name{};
  DWORD size = name.size();
  return GetComputerNameExW(ComputerNameDnsHostname, name.data(), &size) != 0 ? win::to_utf8(name.data()) : "";
}

size_t hardware_threads_online() { return std::max<size_t>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), 1); }

bool stdin_is_terminal() { return win::is_console(GetStdHandle(STD_INPUT_HANDLE)); }
bool stderr_is_terminal() { return win::is_console(GetStdHandle(STD_ERROR_HANDLE)); }
bool stdout_is_terminal() { return win::is_console(GetStdHandle(STD_OUTPUT_HANDLE)); }

size_t stderr_columns() {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (GetConsoleScreenBufferInfo(GetStdHandle(STD_ERROR_HANDLE), &screen) == 0) return 80;
  return static_cast<size_t>(std::max(screen.srWindow.Right - screen.srWindow.Left + 1, 2));
}

void write_stdout(std::string_view text) {
  static const bool is_console = stdout_is_terminal();
  if (is_console) return write_to_console(text);
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail_io("write to", "standard output", win::error_from(_doserrno));
  }
}

void prepare_process() {
  for (std::FILE* stream : {stdin, stdout, stderr}) {
    if (_fileno(stream) >= 0) _setmode(_fileno(stream), _O_BINARY);
  }
  SetErrorMode(SEM_FAILCRITICALERRORS);  // An empty drive or a damaged library would otherwise open a dialog.
  SetDllDirectoryW(L"");                 // What drivers and libraries load by name is then never the current folder's.
  prepare_console();
  refuse_throttling();
  // The manifest asks for UTF-8 in arguments and in the names that libraries open.
  if (GetACP() != CP_UTF8) log::warn("text beyond ASCII in arguments and paths needs Windows 10 version 1903 or later");
}

std::error_code set_niceness(int niceness) {
  DWORD priority = NORMAL_PRIORITY_CLASS;
  if (niceness > 0) priority = niceness < 15 ? BELOW_NORMAL_PRIORITY_CLASS : IDLE_PRIORITY_CLASS;
  // The real-time class would starve the mouse and the disks.
  if (niceness < 0) priority = niceness > -10 ? ABOVE_NORMAL_PRIORITY_CLASS : HIGH_PRIORITY_CLASS;
  return SetPriorityClass(GetCurrentProcess(), priority) != 0 ? std::error_code() : last_os_error();
}

InterruptTrap::InterruptTrap() : previous_(nullptr) { SetConsoleCtrlHandler(note_interrupt, TRUE); }

InterruptTrap::~InterruptTrap() {
  static_cast<void>(previous_);  // The system keeps the earlier handlers here.
  SetConsoleCtrlHandler(note_interrupt, FALSE);
  interrupted = false;
}

bool InterruptTrap::caught() const { return interrupted; }

void defer_termination_signals() { SetConsoleCtrlHandler(note_termination, TRUE); }

std::optional<std::chrono::seconds> wait_for_termination() {
  constexpr std::chrono::seconds kTimeToClose{5};
  WaitForSingleObject(termination_requests(), INFINITE);
  return is_closing ? std::optional(kTimeToClose) : std::nullopt;
}

void accept_termination_signals() { SetConsoleCtrlHandler(note_termination, FALSE); }

size_t times_resumed() { return 0; }

}  // namespace tandem
