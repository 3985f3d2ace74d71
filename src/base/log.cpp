#include "base/log.h"

#include <array>
#include <atomic>
#include <memory>

#include <spdlog/logger.h>
#include <spdlog/sinks/ansicolor_sink.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include "base/error.h"
#include "base/log_setup.h"
#include "base/os/process.h"
#include "base/text.h"

namespace tandem::log {
namespace {

constexpr const char* kStderrPattern = "%^%l%$: %v";

thread_local size_t silences = 0;
std::string line_prefix;
std::atomic<void (*)(Level, const std::string&)> diversion = nullptr;

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("tandem", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
    made.set_pattern(kStderrPattern);
    return made;
  }();
  return instance;
}

spdlog::level::level_enum to_spdlog(Level level) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return kLevels.at(static_cast<size_t>(level));
}

}  // namespace

void set_level(Level level) { logger().set_level(to_spdlog(level)); }

void set_colours(bool uses_colours) {
  const auto mode = uses_colours ? spdlog::color_mode::always : spdlog::color_mode::never;
  spdlog::sink_ptr& sink = logger().sinks().front();
  // On Windows the usual sink colours by calls to the console, and loses the lines if stderr is a file or a pipe.
  if (stderr_is_terminal()) {
    sink = std::make_shared<spdlog::sinks::stderr_color_sink_mt>(mode);
  } else {
    sink = std::make_shared<spdlog::sinks::ansicolor_stderr_sink_mt>(mode);
  }
  sink->set_pattern(kStderrPattern);
}

void copy_to(const std::filesystem::path& path) {
  try {
    logger().sinks().push_back(std::make_shared<spdlog::sinks::basic_file_sink_mt>(path.string()));
  } catch (const spdlog::spdlog_ex& error) {
    fail("--log-file cannot be used: {}", error.what());
  }
  logger().sinks().back()->set_pattern("%Y-%m-%d %T %l: %v");
  logger().flush_on(spdlog::level::debug);
}

void set_prefix(std::string prefix) { line_prefix = std::move(prefix); }

void divert(void (*sink)(Level level, const std::string& line)) { diversion = sink; }

Silence::Silence() { ++silences; }
Silence::~Silence() { --silences; }

void write(Level level, std::string_view message) {
  if (silences > 0) return;
  const std::string line = line_prefix + printable(message);
  if (const auto sink = diversion.load()) return sink(level, line);
  logger().log(to_spdlog(level), spdlog::string_view_t(line));
}

}  // namespace tandem::log
