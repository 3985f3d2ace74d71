#include "app/server/service.h"

#include "app/server/report.h"
#include "base/log.h"
#include "text/jinja/template.h"

namespace tandem::server {
namespace {

chat::Chat make_chat(const Options& options, const formats::Gguf& model, const tokenizer::Tokenizer& tokenizer) {
  constexpr const char* kFlag = "--chat-template-kwargs";
  const Json kwargs = options.template_kwargs.empty() ? Json::object() : parse_json(options.template_kwargs, kFlag);
  std::optional<std::string> source = options.chat_template;
  try {
    // A fault in the model's own template stops only chats, but one in a template that was asked for stops the start.
    if (source) jinja::Template{*source};
  } catch (const Error& error) {
    fail("--chat-template: {}", error.what());
  }
  if (!source) source = model.metadata().string("tokenizer.chat_template");
  return {std::move(source), tokenizer, Field(kwargs, kFlag).object()};
}

chat::OutputFormat format_from_flags(const Options& options) {
  using Kind = chat::OutputFormat::Kind;
  if (options.json_schema.empty())
    return {.kind = options.grammar.empty() ? Kind::Text : Kind::Gbnf, .gbnf = options.grammar};
  if (!options.grammar.empty()) fail<UsageError>("--grammar and --json-schema both bind the output; give one");
  return {Kind::JsonSchema, parse_json(options.json_schema, "--json-schema")};
}

}  // namespace

Service::Service(engine::Engine& running, const formats::Gguf& file, Options chosen)
    : engine(running),
      model(file),
      options(std::move(chosen)),
      chat(make_chat(options, model, tokenizer())),
      default_format(format_from_flags(options)),
      started_at(unix_time()) {
  sampling::validate(options.sampling, tokenizer().size());
  try {
    for (const std::string& warning : chat.constrain(default_format).warnings) log::warn("{}", warning);
  } catch (const Error& error) {
    fail("{}: {}", options.grammar.empty() ? "--json-schema" : "--grammar", error.what());
  }
}

}  // namespace tandem::server
