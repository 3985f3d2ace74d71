#include <map>
#include <string>

#include "text/grammar/pattern.h"

namespace tandem::grammar {
namespace {

std::map<std::string_view, SharedPattern> compile_formats() {
  const std::string year = R"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string day = R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
  const std::string date = fmt::format(R"(({0}-{1}|(\d\d{2}|{2}00)-02-29))", year, day, fourth);
  const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = fmt::format(R"({0}:[0-5]\d(\.\d{{1,9}})?(Z|[+-]{0}))", clock);
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string label = "[A-Za-z0-9]+(-+[A-Za-z0-9]+)*";
  const std::string word = R"([\w%+'-]+)";

  const std::pair<std::string_view, std::string> regexes[] = {
      {"date", date},
      {"time", time},
      {"date-time", date + "T" + time},
      {"uuid", "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"},
      {"ipv4", octet + R"((\.)" + octet + "){3}"},
      {"email", fmt::format(R"({0}(\.{0})*@{1}(\.{1})*)", word, label)},
  };
  std::map<std::string_view, SharedPattern> formats;
  Budget unlimited(SIZE_MAX, "");
  for (const auto& [name, regex] : regexes) formats[name] = compile_regex("^" + regex + "$", unlimited);
  return formats;
}

}  // namespace

SharedPattern format_pattern(std::string_view name) {
  static const std::map<std::string_view, SharedPattern> formats = compile_formats();
  const auto found = formats.find(name);
  return found == formats.end() ? nullptr : found->second;
}

}  // namespace tandem::grammar
