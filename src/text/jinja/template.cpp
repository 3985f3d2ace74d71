#include "text/jinja/template.h"

#include "base/text.h"
#include "text/jinja/binder.h"
#include "text/jinja/from_json.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/parser.h"

namespace tandem::jinja {
namespace {

/// The syntax takes a few hundred times the size of the densest source. Real templates are under 20 KiB.
constexpr uint64_t kLongestSource = kMiB;

Rendered to_rendered(const Piece& output) {
  Rendered rendered{std::string(output.bytes())};
  for (size_t at = 0; at < output.size(); ++at) {
    if (!output.literal_at(at)) continue;
    const size_t begin = at;
    while (at < output.size() && output.literal_at(at)) ++at;
    Heap::take(1, sizeof(ByteRange));
    rendered.literal.push_back({begin, at});
  }
  return rendered;
}

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > kLongestSource) {
    fail("the template has {}, and may have {}; check that it is a chat template", format_bytes(source.size()),
         format_bytes(kLongestSource));
  }
  auto syntax = std::make_shared<Syntax>();
  Parser(source, *syntax).parse();
  bind_names(*syntax);
  syntax_ = std::move(syntax);
}

Rendered Template::render(const Json& trusted, const Json& data, Limits limits) const {
  Heap heap(limits);
  Dict variables;
  add_variables(variables, trusted, false);
  add_variables(variables, data, true);
  Interpreter interpreter(*syntax_, std::move(variables));
  TextBuilder out(limits.output_bytes);
  try {
    interpreter.render(out);
  } catch (const Raised&) {
    throw;
  } catch (const Error& error) {
    fail("the template failed on line {}: {}", interpreter.line(), error.what());
  }
  return to_rendered(out.text().piece());
}

}  // namespace tandem::jinja
