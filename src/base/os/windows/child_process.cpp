#include "base/os/child_process.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/os/file.h"
#include "base/os/process.h"
#include "base/os/windows/api.h"
#include "base/os/windows/private_access.h"
#include "base/text.h"

namespace tandem {
namespace {

std::atomic<bool> is_trapping_stops = false;
std::atomic<bool> has_stop_key = false;
std::atomic<bool> has_stop_signal = false;

BOOL WINAPI note_stop(DWORD event) {
  if (!is_trapping_stops) return FALSE;
  const bool is_key = event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
  (is_key ? has_stop_key : has_stop_signal) = true;
  // When the window closes, the process ends as soon as this returns, or else some seconds later.
  if (!is_key) Sleep(INFINITE);
  return TRUE;
}

/// Such as npm makes for its programs. Only cmd.exe can run one.
bool is_batch_file(const std::filesystem::path& path) {
  const std::string extension = to_lower(path.extension().string());
  return extension == ".bat" || extension == ".cmd";
}

/// Quotes a word so that the C runtime reads it back, and so that cmd.exe, if it comes first, expands nothing in it.
std::string as_argument(std::string_view word, bool is_for_batch) {
  if (is_for_batch && word.find_first_of("\r\n") != std::string_view::npos)
    fail("a batch file cannot be given the argument {}, which has a line break", quote(word));
  std::string quoted = "\"";
  size_t backslashes = 0;
  for (const char byte : word) {
    if (byte == '"') quoted.append(backslashes, '\\').append(is_for_batch ? "\"" : "\\");
    // An empty slice of a variable parts this percent sign from the next.
    if (byte == '%' && is_for_batch) quoted += "%%cd:~,";
    backslashes = byte == '\\' ? backslashes + 1 : 0;
    quoted += byte;
  }
  return quoted.append(backslashes, '\\') + '"';
}

std::filesystem::path command_interpreter() {
  std::array<wchar_t, MAX_PATH> folder{};
  GetSystemDirectoryW(folder.data(), folder.size());
  return std::filesystem::path(folder.data()) / "cmd.exe";
}

std::wstring command_line_of(const ChildCommand& command) {
  const bool is_batch = is_batch_file(command.program);
  std::string line = as_argument(std::filesystem::path(command.program).make_preferred().string(), is_batch);
  for (const std::string& word : command.arguments) line += " " + as_argument(word, is_batch);
  return win::to_utf16(is_batch ? "cmd.exe /e:on /v:off /d /s /c \"" + line + "\"" : line);
}

/// Names have no case, and the block must be in their order.
std::wstring environment_for(const ChildCommand& command) {
  const auto precedes = [](const std::wstring& a, const std::wstring& b) {
    return CompareStringOrdinal(a.c_str(), -1, b.c_str(), -1, TRUE) == CSTR_LESS_THAN;
  };
  std::map<std::wstring, std::optional<std::string>, decltype(precedes)> variables;
  for (const std::string& name : environment_names())
    variables[win::to_utf16(name)] = environment_variable(name).value_or("");
  // npm's batch files run "node", which cmd.exe would look for first in the current folder.
  if (is_batch_file(command.program)) variables[L"NoDefaultCurrentDirectoryInExePath"] = "1";
  for (const auto& [name, value] : command.variables) variables[win::to_utf16(name)] = value;
  std::wstring block;
  for (const auto& [name, value] : variables) {
    if (value) block += name + L'=' + win::to_utf16(*value) + L'\0';
  }
  return block + L'\0';
}

win::Handle open_for_child(const std::filesystem::path& path, DWORD access) {
  SECURITY_ATTRIBUTES inherited = *win::private_access();
  inherited.bInheritHandle = TRUE;
  win::Handle file =
      win::own(CreateFileW(win::long_path(path).c_str(), access, win::kShareAll, &inherited, OPEN_ALWAYS, 0, nullptr));
  if (!file) fail_io("open", path, last_os_error());
  return file;
}

}  // namespace

std::optional<std::filesystem::path> find_program(std::string_view name) {
  std::string folders = environment_variable("PATH").value_or("");
  std::erase(folders, '"');
  for (const std::string_view folder : split(folders, ';')) {
    // The current folder may be a stranger's.
    if (folder.empty()) continue;
    for (const char* extension : {".com", ".exe", ".bat", ".cmd"}) {
      std::filesystem::path path = std::filesystem::path(folder) / name;
      if (to_lower(path.extension().string()) != extension) path += extension;
      if (std::error_code error; std::filesystem::is_regular_file(path, error)) return path;
    }
  }
  return std::nullopt;
}

std::filesystem::path own_program() {
  std::wstring name(UNICODE_STRING_MAX_CHARS, L'\0');
  name.resize(GetModuleFileNameW(nullptr, name.data(), static_cast<DWORD>(name.size())));
  return name;
}

struct ChildProcess::State {
  win::Handle job, process;
  bool is_apart = false;
  std::optional<int> status;
};

ChildProcess::ChildProcess(const ChildCommand& command) : state_(std::make_unique<State>()) {
  const bool is_batch = is_batch_file(command.program);
  state_->is_apart = !command.output_file.empty();
  STARTUPINFOW start{.cb = sizeof start, .dwFlags = STARTF_USESTDHANDLES};
  const win::Handle input = state_->is_apart ? open_for_child("NUL", GENERIC_READ) : nullptr;
  const win::Handle output =
      state_->is_apart ? open_for_child(command.output_file, FILE_APPEND_DATA | SYNCHRONIZE) : nullptr;
  start.hStdInput = input ? input.get() : GetStdHandle(STD_INPUT_HANDLE);
  start.hStdOutput = output ? output.get() : GetStdHandle(STD_OUTPUT_HANDLE);
  start.hStdError = output ? output.get() : GetStdHandle(STD_ERROR_HANDLE);

  std::wstring line = command_line_of(command), environment = environment_for(command);
  const DWORD flags = CREATE_UNICODE_ENVIRONMENT | CREATE_SUSPENDED | (state_->is_apart ? CREATE_NEW_PROCESS_GROUP : 0);
  PROCESS_INFORMATION child{};
  if (CreateProcessW((is_batch ? command_interpreter() : command.program).c_str(), line.data(), nullptr, nullptr, TRUE,
                     flags, environment.data(), nullptr, &start, &child) == 0) {
    fail("cannot run {}: {}", command.program.string(), last_os_error().message());
  }
  state_->process.reset(child.hProcess);
  const win::Handle thread(child.hThread);

  // The job ends the child when this process ends. What the child starts may live on, unless a batch file starts it.
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_BREAKAWAY_OK |
                                            (is_batch ? 0 : JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK);
  state_->job.reset(CreateJobObjectW(nullptr, nullptr));
  SetInformationJobObject(state_->job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits);
  AssignProcessToJobObject(state_->job.get(), child.hProcess);
  ResumeThread(thread.get());
}

ChildProcess::~ChildProcess() {
  ask_to_stop();
  if (!wait(std::chrono::minutes(1))) TerminateProcess(state_->process.get(), kStatusOfTermination);
}

std::optional<int> ChildProcess::wait(std::chrono::milliseconds patience) {
  const auto limit = static_cast<DWORD>(std::clamp<int64_t>(patience.count(), 0, INFINITE - 1));
  DWORD status = 0;
  if (!state_->status && WaitForSingleObject(state_->process.get(), limit) == WAIT_OBJECT_0 &&
      GetExitCodeProcess(state_->process.get(), &status) != 0) {
    state_->status = static_cast<int>(status);
  }
  return state_->status;
}

// Ctrl-Break is the only request that Windows can send, and only to a process group on this console.
void ChildProcess::ask_to_stop() {
  if (wait({})) return;
  HANDLE process = state_->process.get();
  if (state_->is_apart && GetConsoleCP() != 0 && GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, GetProcessId(process)) != 0)
    return;
  TerminateProcess(process, kStatusOfTermination);
}

struct StopTrap::State {};

StopTrap::StopTrap() {
  has_stop_key = has_stop_signal = false;
  is_trapping_stops = true;
  [[maybe_unused]] static const bool has_handler = SetConsoleCtrlHandler(note_stop, TRUE) != 0;
}

// Removing the handler would wait for it to return, which it never does once the window has closed.
StopTrap::~StopTrap() { is_trapping_stops = false; }

std::optional<int> StopTrap::stop_status() const {
  if (has_stop_signal) return kStatusOfTermination;
  return has_stop_key ? std::optional(kStatusOfInterrupt) : std::nullopt;
}

bool StopTrap::take_termination() { return has_stop_signal.exchange(false); }

}  // namespace tandem
