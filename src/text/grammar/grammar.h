#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

namespace tandem::grammar {

class Program;

struct Tool {
  std::string name;
  nlohmann::ordered_json parameters;  ///< A JSON schema for the arguments, or null if there are none.
};

/// How a chat template spells a tool call.
enum class CallStyle {
  QwenJson,   ///< <tool_call>\n{"name": "f", "arguments": {...}}\n</tool_call>
  QwenXml,    ///< <tool_call>\n<function=f>\n<parameter=p>\nvalue\n</parameter>\n</function>\n</tool_call>
  LlamaJson,  ///< {"name": "f", "parameters": {...}}
};

/// A set of texts that output can be held to. Immutable, cheap to copy, and safe to share between threads.
class Grammar {
 public:
  static Grammar from_gbnf(std::string_view text);

  /// One JSON value, with a little white space allowed before it. A malformed or unsatisfiable schema is an Error.
  static Grammar from_schema(const nlohmann::ordered_json& schema);

  /// One call, or with `several` one or more, with a little white space allowed around each. An odd schema is relaxed
  /// with a warning; only an empty list or a name that is not UTF-8 is an Error.
  static Grammar from_tools(std::span<const Tool> tools, CallStyle style, bool several);

  /// The texts of both, as for "a tool call or an answer in this format".
  static Grammar either(const Grammar& first, const Grammar& second);

  /// One sentence for each keyword that is not enforced.
  const std::vector<std::string>& warnings() const;

 private:
  friend class Matcher;
  explicit Grammar(std::shared_ptr<const Program> program) : program_(std::move(program)) {}

  std::shared_ptr<const Program> program_;
};

}  // namespace tandem::grammar
