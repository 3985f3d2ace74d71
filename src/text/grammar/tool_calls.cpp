#include "base/text.h"
#include "text/grammar/combinators.h"
#include "text/grammar/schema_rules.h"
#include "text/grammar/sharing.h"
#include "text/grammar/text_rules.h"

namespace tandem::grammar {
namespace {

const Rule* compile_arguments(const Tool& tool, const CallFraming& framing, SchemaBudgets& budgets, Program& program) {
  static const Json no_arguments = {{"additionalProperties", false}};
  const auto warn = [&](std::string_view warning) {
    program.warnings.push_back(fmt::format("tool {}: {}", quote(tool.name), warning));
  };
  try {
    SchemaJob job{budgets.needed.share(), budgets.optional, true};
    const Rule* rule =
        compile_schema(tool.parameters.is_null() ? no_arguments : tool.parameters, job, program, &framing);
    for (const std::string& warning : job.warnings) warn(warning);
    return rule;
  } catch (const Error& error) {
    warn(fmt::format("any arguments are allowed, because {}", error.what()));
    return nullptr;
  }
}

const Rule* any_arguments(const CallFraming& framing, Program& program) {
  SchemaBudgets budgets;
  SchemaJob job{budgets.needed, budgets.optional};
  return compile_schema(true, job, program, &framing);
}

void compile_calls(std::span<const Tool> tools, const CallFraming& framing, bool several, Program& program) {
  const Rule* fallback = any_arguments(framing, program);

  SchemaBudgets budgets;
  auto* choice = program.add<Choice>();
  for (const Tool& tool : tools) {
    if (!is_utf8(tool.name)) fail("the tool name {} is not UTF-8; rename the tool", quote(tool.name));
    std::string name = framing.parameters ? tool.name : Json(tool.name).dump();
    const Rule* arguments = compile_arguments(tool, framing, budgets, program);
    choice->add(
        sequence(program, {program.add<Literal>(name.append(framing.after_name)), arguments ? arguments : fallback}));
  }
  const Rule* call = sequence(program, {program.add<Literal>(framing.before_name), choice,
                                        program.add<Literal>(framing.after_arguments), outer_space()});
  program.root = sequence(program, {outer_space(), program.add<Repeat>(call, Count{1, several ? kUnbounded : 1})});
}

}  // namespace

Grammar Grammar::from_tools(std::span<const Tool> tools, const CallFraming& framing, bool several) {
  if (tools.empty()) fail("a tool call is required, but there are no tools; declare at least one");
  std::string source = fmt::format("{} {}", several, framing.parameters.has_value());
  const ParameterFraming inner = framing.parameters.value_or(ParameterFraming{});
  for (const std::string_view text : {framing.before_name, framing.after_name, framing.after_arguments,
                                      inner.before_name, inner.after_name, inner.after_value})
    source += fmt::format(" {}:{}", text.size(), text);
  for (const Tool& tool : tools) source.append(exact_bytes(tool.name)).append(exact_bytes(tool.parameters));
  return compile("tools", source, [&](Program& program) { compile_calls(tools, framing, several, program); });
}

}  // namespace tandem::grammar
