#include "base/log.h"

#include <array>
#include <memory>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include "base/text.h"

namespace tandem::log {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("tandem", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
    made.set_pattern("%^%l%$: %v");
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
  auto& sink = dynamic_cast<spdlog::sinks::stderr_color_sink_mt&>(*logger().sinks().front());
  sink.set_color_mode(uses_colours ? spdlog::color_mode::always : spdlog::color_mode::never);
}

void write(Level level, std::string_view message) {
  const std::string line = printable(message);
  logger().log(to_spdlog(level), spdlog::string_view_t(line));
}

}  // namespace tandem::log
