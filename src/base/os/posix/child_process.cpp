#include "base/os/child_process.h"

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <thread>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/process.h"
#include "base/text.h"

namespace tandem {
namespace {

constexpr std::array kTrappedSignals{SIGINT, SIGQUIT, SIGTERM, SIGHUP};

std::atomic<bool> has_stop_key = false;
std::atomic<bool> has_stop_signal = false;

extern "C" void note_stop(int signal) {
  (signal == SIGINT || signal == SIGQUIT ? has_stop_key : has_stop_signal) = true;
}

std::vector<std::string> environment_for(const ChildCommand& command) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!command.variables.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : command.variables) {
    if (value) entries.push_back(name + "=" + *value);
  }
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  for (size_t i = 0; i < texts.size(); ++i) pointers[i] = texts[i].data();
  return pointers;
}

bool redirect(int stream, const char* path, int flags) {
  const int opened = open(path, flags, 0600);
  return opened == stream || (opened >= 0 && dup2(opened, stream) >= 0 && close(opened) == 0);
}

/// Runs between fork and exec, and so calls only what is async-signal-safe. It returns on failure, with errno set.
void become(char* const* arguments, char* const* environment, const char* output_file, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != parent) return;
  // prepare_process() has these ignored, which would be inherited.
  std::signal(SIGPIPE, SIG_DFL);
  std::signal(SIGXFSZ, SIG_DFL);
  if (*output_file != '\0') {
    setsid();
    if (!redirect(STDIN_FILENO, "/dev/null", O_RDONLY)) return;
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
      if (!redirect(stream, output_file, O_WRONLY | O_CREAT | O_APPEND)) return;
    }
  }
  execve(arguments[0], arguments, environment);
}

}  // namespace

std::optional<std::filesystem::path> find_program(std::string_view name) {
  const std::string folders = environment_variable("PATH").value_or("/usr/local/bin:/usr/bin:/bin");
  for (const std::string_view folder : split(folders, ':')) {
    // To a shell an empty entry is the current folder, but it is mostly a slip, and that folder may be a stranger's.
    if (folder.empty()) continue;
    std::filesystem::path path = std::filesystem::path(folder) / name;
    std::error_code error;
    if (std::filesystem::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

std::filesystem::path own_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

struct ChildProcess::State {
  pid_t id = 0;
  std::optional<int> status;
};

// posix_spawn cannot tie a child's life to its parent's.
ChildProcess::ChildProcess(const ChildCommand& command) : state_(std::make_unique<State>()) {
  std::vector<std::string> words{command.program.string()};
  words.insert(words.end(), command.arguments.begin(), command.arguments.end());
  std::vector<std::string> variables = environment_for(command);
  const std::vector<char*> arguments = pointers_to(words);
  const std::vector<char*> environment = pointers_to(variables);
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, exit statuses are lost.

  // The child sends the cause of a failure through this pipe, which a successful exec closes.
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_io("run", command.program, last_os_error());
  const Descriptor reader(ends[0]);
  int cause = 0;
  {
    const Descriptor writer(ends[1]);
    const pid_t parent = getpid();
    state_->id = fork();
    if (state_->id < 0) fail_io("run", command.program, last_os_error());
    if (state_->id == 0) {
      become(arguments.data(), environment.data(), command.output_file.c_str(), parent);
      cause = errno;
      [[maybe_unused]] const ssize_t written = write(writer.get(), &cause, sizeof(cause));
      _exit(127);
    }
  }
  while (read(reader.get(), &cause, sizeof(cause)) < 0 && errno == EINTR) {
  }
  if (cause == 0) return;
  waitpid(state_->id, nullptr, 0);
  fail("cannot run {}: {}", command.program.string(),
       cause == ENOENT ? "it, or the interpreter that its first line names, is missing"
                       : std::generic_category().message(cause));
}

ChildProcess::~ChildProcess() {
  ask_to_stop();
  if (wait(std::chrono::minutes(1))) return;
  kill(state_->id, SIGKILL);
  waitpid(state_->id, nullptr, 0);
}

std::optional<int> ChildProcess::wait(std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!state_->status) {
    int status = 0;
    if (waitpid(state_->id, &status, WNOHANG) == state_->id) {
      state_->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    } else if (std::chrono::steady_clock::now() >= deadline) {
      break;
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }
  return state_->status;
}

void ChildProcess::ask_to_stop() {
  if (!state_->status) kill(state_->id, SIGTERM);
}

struct StopTrap::State {
  std::array<struct sigaction, kTrappedSignals.size()> previous{};
};

// A child would inherit a signal that is ignored, but not a handler. One that is ignored already, as by nohup, stays
// so.
StopTrap::StopTrap() : state_(std::make_unique<State>()) {
  has_stop_key = has_stop_signal = false;
  for (size_t i = 0; i < kTrappedSignals.size(); ++i) {
    sigaction(kTrappedSignals[i], nullptr, &state_->previous[i]);
    if (state_->previous[i].sa_handler != SIG_IGN) std::signal(kTrappedSignals[i], note_stop);
  }
}

StopTrap::~StopTrap() {
  for (size_t i = 0; i < kTrappedSignals.size(); ++i) sigaction(kTrappedSignals[i], &state_->previous[i], nullptr);
}

std::optional<int> StopTrap::stop_status() const {
  if (has_stop_signal) return kStatusOfTermination;
  return has_stop_key ? std::optional(kStatusOfInterrupt) : std::nullopt;
}

bool StopTrap::take_termination() { return has_stop_signal.exchange(false); }

}  // namespace tandem
