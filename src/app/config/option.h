#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::config {

struct Config;

/// A set of commands, one bit each.
using Commands = uint32_t;
inline constexpr Commands kRun = 1 << 0;
inline constexpr Commands kServe = 1 << 1;
inline constexpr Commands kBench = 1 << 2;
inline constexpr Commands kPerplexity = 1 << 3;
inline constexpr Commands kInspect = 1 << 4;
inline constexpr Commands kTokenize = 1 << 5;
inline constexpr Commands kPull = 1 << 6;
inline constexpr Commands kConvert = 1 << 7;
inline constexpr Commands kPlan = 1 << 8;  ///< It takes kServe's options too.
inline constexpr Commands kDoctor = 1 << 9;
inline constexpr Commands kManual = 1 << 10;
/// Not a command: it marks the options that no one model's config can set.
inline constexpr Commands kWholeProcess = 1 << 15;

inline constexpr Commands kListening = kServe | kWholeProcess;
inline constexpr Commands kGenerating = kRun | kServe;
inline constexpr Commands kComputing = kGenerating | kBench | kPerplexity;
inline constexpr Commands kOpening = kComputing | kInspect | kTokenize;
inline constexpr Commands kEveryCommand = kOpening | kPull | kConvert | kPlan | kDoctor;

/// A flag's value. Each conversion throws a UsageError that names the flag and says what it takes.
struct Argument {
  std::string flag;
  std::string text;

  int64_t integer(int64_t min, int64_t max = INT32_MAX) const;
  size_t count(size_t min, size_t max = INT32_MAX) const;
  /// A comma-separated list.
  std::vector<size_t> counts(size_t min) const;
  double real(double min, double max) const;
  /// A number of layers, or all of them. Empty for "auto".
  std::optional<size_t> layers() const;
  /// on, off, true, false and the like. "auto" and no value count as on.
  bool boolean() const;
  /// The index of the name that was given.
  size_t choice(std::span<const std::string_view> names) const;

  [[noreturn]] void reject(std::string_view wanted) const;
};

bool is_boolean_word(std::string_view text);

/// An option's value name for a boolean word that may be left out.
inline constexpr std::string_view kOptionalBoolean = "[on|off]";

inline constexpr std::string_view kConfigFlag = "--config";

/// For any but the first, an option's help is the reason.
enum class Fate { Applied, Unneeded, Warned, Refused };

struct Option {
  std::string_view names;  ///< Separated by spaces: "-c --ctx-size".
  std::string_view value;  ///< What help calls its value. Empty if it takes none.
  Commands commands;
  std::string_view help;
  void (*apply)(Config&, const Argument&);
  bool sweeps = false;  ///< In `bench`, a comma-separated list runs each value in turn.
  Fate fate = Fate::Applied;
  std::string_view harmless_values;  ///< Numbers with which a refused option changes nothing, and is accepted.

  void apply_to(Config& config, const Argument& a) const;
  [[noreturn]] void refuse(const Argument& a) const;
  bool takes_path() const { return value == "PATH" || value == "FILE" || value == "DIR"; }
  bool names_model() const { return names.starts_with("-m ") || names.starts_with("-hf "); }
};

struct OptionGroup {
  std::string_view title;
  std::span<const Option> options;
};

/// The table of all options, in the order of the help.
std::span<const OptionGroup> option_groups();

const Option* find_option(std::string_view flag, Commands commands);
/// Every spelling of the commands' options, or of those with one fate.
std::vector<std::string_view> flags_of(Commands commands, std::optional<Fate> fate = {});

}  // namespace tandem::config
