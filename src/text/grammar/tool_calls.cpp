#include "text/grammar/tool_calls.h"

#include "base/text.h"
#include "text/grammar/combinators.h"
#include "text/grammar/schema_rules.h"
#include "text/grammar/text_rules.h"

namespace tandem::grammar {
namespace {

using Json = nlohmann::ordered_json;

/// The fixed text of a call.
struct Framing {
  const char* before_name;
  const char* after_name;
  const char* after_arguments;
};

Framing framing_of(CallStyle style) {
  if (style == CallStyle::QwenJson) return {"<tool_call>\n{\"name\": ", ", \"arguments\": ", "}\n</tool_call>"};
  if (style == CallStyle::QwenXml) return {"<tool_call>\n<function=", ">\n", "</function>\n</tool_call>"};
  return {"{\"name\": ", ", \"parameters\": ", "}"};
}

const Rule* compile_arguments(const Tool& tool, SchemaUse use, SchemaBudgets& budgets, Program& program) {
  static const Json no_arguments = {{"additionalProperties", false}};
  const auto warn = [&](std::string_view warning) {
    program.warnings.push_back(fmt::format("tool {}: {}", quote(tool.name), warning));
  };
  try {
    SchemaJob job{budgets.needed.share(), budgets.optional, true};
    const Rule* rule = compile_schema(tool.parameters.is_null() ? no_arguments : tool.parameters, use, job, program);
    for (const std::string& warning : job.warnings) warn(warning);
    return rule;
  } catch (const Error& error) {
    warn(fmt::format("any arguments are allowed, because {}", error.what()));
    return nullptr;
  }
}

const Rule* any_arguments(SchemaUse use, Program& program) {
  SchemaBudgets budgets;
  SchemaJob job{budgets.needed, budgets.optional};
  return compile_schema(true, use, job, program);
}

}  // namespace

const Rule* compile_tool_calls(std::span<const Tool> tools, CallStyle style, bool several, Program& program) {
  if (tools.empty()) fail("a tool call is required, but there are no tools; declare at least one");
  const Framing framing = framing_of(style);
  const SchemaUse use = style == CallStyle::QwenXml ? SchemaUse::XmlArguments : SchemaUse::JsonArguments;
  const Rule* fallback = any_arguments(use, program);

  SchemaBudgets budgets;
  auto* choice = program.add<Choice>();
  for (const Tool& tool : tools) {
    if (!is_utf8(tool.name)) fail("the tool name {} is not UTF-8; rename the tool", quote(tool.name));
    const std::string name = style == CallStyle::QwenXml ? tool.name : Json(tool.name).dump();
    const Rule* arguments = compile_arguments(tool, use, budgets, program);
    choice->add(sequence(program, {program.add<Literal>(name + framing.after_name), arguments ? arguments : fallback}));
  }
  const Rule* call = sequence(program, {program.add<Literal>(framing.before_name), choice,
                                        program.add<Literal>(framing.after_arguments), margin()});
  return sequence(program, {margin(), program.add<Repeat>(call, Count{1, several ? kUnbounded : 1})});
}

}  // namespace tandem::grammar
