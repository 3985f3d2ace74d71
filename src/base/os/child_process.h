#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Running other programs. Arguments and variables are UTF-8, and no shell reads them.
namespace tandem {

/// What a shell reports of a program that Ctrl-C or SIGTERM has ended.
inline constexpr int kStatusOfInterrupt = 130, kStatusOfTermination = 143;

/// The program of that name in the folders of PATH, if there is one.
std::optional<std::filesystem::path> find_program(std::string_view name);
/// This process's own program.
std::filesystem::path own_program();

/// A program to run, and how.
struct ChildCommand {
  std::filesystem::path program;
  std::vector<std::string> arguments;
  /// Changes to this process's environment. An empty value removes the variable.
  std::map<std::string, std::optional<std::string>> variables;
  /// If set, the child runs apart from the terminal: it has no input, writes its output to this file, and gets no
  /// Ctrl-C. Otherwise it shares this process's terminal and streams.
  std::filesystem::path output_file;
};

/// A running program. It does not outlive this object, nor this process if that is killed. Use it on the main thread.
class ChildProcess {
 public:
  /// A program that cannot start is an Error.
  explicit ChildProcess(const ChildCommand& command);
  /// Asks the child to stop and waits for it, and kills it if that takes over a minute.
  ~ChildProcess();

  /// The exit status, once the child has ended. If a signal ended it, that is 128 and the signal's number, as in a
  /// shell. Waits at most `patience`.
  std::optional<int> wait(std::chrono::milliseconds patience);
  void ask_to_stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// While it lives, what would end this process is only noted, so that it can first see to its children and files.
/// Children are not affected. Use one at a time.
class StopTrap {
 public:
  StopTrap();
  ~StopTrap();

  /// The status to exit with, once Ctrl-C or its like has been pressed or while a termination has not been taken.
  std::optional<int> stop_status() const;
  /// Whether this process has been told to end, or has lost its terminal, since the last call. Ctrl-C does not count,
  /// since a child that shares the terminal has had it too.
  bool take_termination();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tandem
