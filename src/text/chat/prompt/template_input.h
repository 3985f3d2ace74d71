#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/chat/conversation.h"
#include "text/jinja/template.h"

namespace tandem::chat {

/// A conversation after adaptation, ready to render.
struct TemplateInput {
  std::vector<Message> messages;
  Json tools = {};  ///< Null or a list.
  bool add_generation_prompt = true;
};

/// The variables besides the conversation, in two objects. Either may override the conversation's.
struct Variables {
  Json trusted = Json::object();
  Json untrusted = Json::object();  ///< Their text is never read as a control token.
};

/// The tool's entry in the template's `tools` list.
Json definition_of(const Tool& tool);

/// Renders the template, with its variables in the shapes that transformers gives them.
jinja::Rendered render_input(const jinja::Template& source, const TemplateInput& input, const Variables& variables,
                             jinja::Limits limits = {});

}  // namespace tandem::chat
