#pragma once

#include <string_view>
#include <utility>

#include <fmt/format.h>

/// Logging: each call writes one line to stderr. Control characters are escaped, so messages may hold users' text.
namespace tandem::log {

enum class Level { Debug, Info, Warning, Error };

/// Messages below `level` are dropped. The default is Info.
void set_level(Level level);
/// By default, the log is coloured only on a terminal.
void set_colours(bool uses_colours);
void write(Level level, std::string_view message);

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::Debug, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::Info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::Warning, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::Error, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tandem::log
