#pragma once

#include <functional>

#include "text/chat/formats/reply_format.h"
#include "text/chat/prompt/template_input.h"

namespace tandem::chat {

using Render = std::function<jinja::Rendered(const TemplateInput&)>;

/// Renders `input`. If the template refuses it, finds the fewest repairs with which it does not, such as adding a
/// user's turn or joining turns that do not alternate. If none help, throws what the template threw.
jinja::Rendered render_repaired(const TemplateInput& input, const ReplyFormat& format, const Render& render);

}  // namespace tandem::chat
