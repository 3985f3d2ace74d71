#include "text/grammar/grammar.h"

#include "text/grammar/combinators.h"
#include "text/grammar/schema_rules.h"
#include "text/grammar/text_rules.h"

namespace tandem::grammar {

Grammar Grammar::from_schema(const Json& schema) {
  auto program = std::make_shared<Program>();
  SchemaBudgets budgets;
  SchemaJob job{budgets.needed.share(), budgets.optional};
  const Rule* value = compile_schema(schema, job, *program);
  // Vocabularies have tokens such as "}\n", which a model may well prefer.
  const Rule* line_end = program->add<Repeat>(program->add<Literal>("\n"), Count{0, 1});
  program->root = sequence(*program, {outer_space(), value, line_end});
  program->warnings.assign(job.warnings.begin(), job.warnings.end());
  return Grammar(std::move(program));
}

Grammar Grammar::either(const Grammar& first, const Grammar& second) {
  auto program = std::make_shared<Program>();
  auto* choice = program->add<Choice>();
  program->root = choice;
  program->parts = {first.program_, second.program_};
  for (const auto& part : program->parts) {
    choice->add(part->root);
    program->warnings.insert(program->warnings.end(), part->warnings.begin(), part->warnings.end());
    program->tokens.insert(program->tokens.end(), part->tokens.begin(), part->tokens.end());
  }
  return Grammar(std::move(program));
}

const std::vector<std::string>& Grammar::warnings() const { return program_->warnings; }

}  // namespace tandem::grammar
