#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace tandem {

/// Empty if the variable is unset or blank.
std::optional<std::string> environment_variable(std::string_view name);
std::vector<std::string> environment_names();

std::string host_name();
/// The machine's hardware threads, including those that this process may not run on.
size_t hardware_threads_online();

bool stdin_is_terminal();
bool stderr_is_terminal();
bool stdout_is_terminal();
/// The width of the terminal on stderr, or 80 if it is unknown.
size_t stderr_columns();

/// Writes and flushes. A closed pipe or a full disk is an Error.
void write_stdout(std::string_view text);

/// Call it first in main(). It turns the signals for a closed pipe and an oversized file into failed writes, and on
/// Windows makes the standard streams binary, and has the console show UTF-8 and escape sequences.
void prepare_process();

/// Sets the priority of this thread and those that it starts, from -20, the most urgent, to 19.
[[nodiscard]] std::error_code set_niceness(int niceness);

/// Catches Ctrl-C while it lives: the first SIGINT only sets a flag. A second one ends the process as usual.
class InterruptTrap {
 public:
  InterruptTrap();
  InterruptTrap(const InterruptTrap&) = delete;
  InterruptTrap& operator=(const InterruptTrap&) = delete;
  ~InterruptTrap();

  bool caught() const;

 private:
  void (*previous_)(int);
};

/// Blocks SIGINT and SIGTERM in this thread and those it starts, for wait_for_termination() to receive.
void defer_termination_signals();
/// Returns the time until the system ends the process anyway, if that is known: Windows does so when the console
/// closes.
std::optional<std::chrono::seconds> wait_for_termination();
/// Unblocks SIGINT and SIGTERM in this thread.
void accept_termination_signals();

/// How often the process has had SIGCONT since the first call. Windows has no such signal.
size_t times_resumed();

}  // namespace tandem
