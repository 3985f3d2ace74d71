// The input is a template. It is rendered with a fixed conversation, whose text holds a secret character. Unless
// the template could spell that itself, it must be reported as literal wherever it turns up.

#include <cstdint>
#include <string_view>

#include <nlohmann/json.hpp>

#include "text/jinja/template.h"

namespace {

using tandem::jinja::Rendered;

constexpr std::string_view kSecret = "\u2603";

const nlohmann::ordered_json& conversation() {
  static const auto variables = [] {
    auto data = nlohmann::ordered_json::parse(R"({
      "messages": [
        {"role": "system", "content": " \u2603 Be\tbrief.\r\n\n\u00a0"},
        {"role": "user", "content": [{"type": "text", "text": "\u00df <\u2603> '%s' {} \ud83d\ude00"}]},
        {"role": "assistant", "content": null, "tool_calls": [{"function": {"name": "f", "arguments": {"\u2603": 1.5}}}]},
        {"role": "\u2603", "content": "1e3"}
      ],
      "numbers": [0, -1, 1e300, 9223372036854775807, -9223372036854775808, 18446744073709551615, true]
    })");
    data["broken"] = "\x80\xE2\x98 a\x80\xF0";
    return data;
  }();
  return variables;
}

void check_ranges(const Rendered& rendered) {
  size_t earliest = 0;
  for (const auto& range : rendered.literal) {
    TANDEM_CHECK(range.begin >= earliest && range.begin < range.end && range.end <= rendered.text.size());
    earliest = range.end + 1;
  }
}

void check_secret_is_literal(const Rendered& rendered) {
  std::string trusted = rendered.text;
  for (const auto& range : rendered.literal)
    trusted.replace(range.begin, range.end - range.begin, range.end - range.begin, ' ');
  TANDEM_CHECK(trusted.find(kSecret) == std::string::npos);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view source(reinterpret_cast<const char*>(data), size);
  constexpr tandem::jinja::Limits kLimits{
      .steps = 20'000, .output_bytes = tandem::kMiB, .allocated_bytes = 4 * tandem::kMiB};
  Rendered rendered;
  try {
    rendered = tandem::jinja::Template(source).render({{"bos_token", "<s>"}}, conversation(), kLimits);
  } catch (const tandem::Error&) {
    return 0;
  }
  check_ranges(rendered);
  const auto has = [source](std::string_view part) { return source.find(part) != std::string_view::npos; };
  if (!has(kSecret.substr(0, 1)) && !has("\\u") && !has("\\U")) check_secret_is_literal(rendered);
  return 0;
}
