#include "base/os/process.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/os/file.h"

namespace tandem {
namespace {

sigset_t termination_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

std::atomic<bool> interrupted = false;

extern "C" void note_interrupt(int signal) {
  interrupted = true;
  std::signal(signal, SIG_DFL);
}

std::atomic<size_t> resumptions = 0;

extern "C" void note_resumption(int /*signal*/) { ++resumptions; }

}  // namespace

std::optional<std::string> environment_variable(std::string_view name) {
  const char* value = std::getenv(std::string(name).c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::vector<std::string> environment_names() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) names.emplace_back(*entry, std::strcspn(*entry, "="));
  return names;
}

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "";
}

size_t hardware_threads_online() { return static_cast<size_t>(std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L)); }

bool stdin_is_terminal() { return isatty(STDIN_FILENO) == 1; }
bool stderr_is_terminal() { return isatty(STDERR_FILENO) == 1; }
bool stdout_is_terminal() { return isatty(STDOUT_FILENO) == 1; }

size_t stderr_columns() {
  winsize window{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : 80;
}

void write_stdout(std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail_io("write to", "standard output", last_os_error());
  }
}

void prepare_process() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

std::error_code set_niceness(int niceness) {
  return {setpriority(PRIO_PROCESS, 0, niceness) == 0 ? 0 : errno, std::generic_category()};
}

InterruptTrap::InterruptTrap() : previous_(std::signal(SIGINT, note_interrupt)) {}

InterruptTrap::~InterruptTrap() {
  std::signal(SIGINT, previous_);
  interrupted = false;
}

bool InterruptTrap::caught() const { return interrupted; }

void defer_termination_signals() {
  const sigset_t signals = termination_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

std::optional<std::chrono::seconds> wait_for_termination() {
  const sigset_t signals = termination_signals();
  int received = 0;
  sigwait(&signals, &received);
  return std::nullopt;
}

void accept_termination_signals() {
  const sigset_t signals = termination_signals();
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

size_t times_resumed() {
  [[maybe_unused]] static const auto previous = std::signal(SIGCONT, note_resumption);
  return resumptions;
}

}  // namespace tandem
