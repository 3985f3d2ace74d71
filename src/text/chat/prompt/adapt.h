#pragma once

#include <functional>
#include <string>
#include <vector>

#include "text/chat/prompt/probe.h"

namespace tandem::chat {

/// Whether the template shows a message of an unusual role, as the first of a conversation or later in it.
using ShowsRole = std::function<bool(const std::string& role, bool first)>;

/// Rewrites the messages that the template is known to refuse, drop or mangle. What becomes of a message depends only
/// on those before it, so a conversation that grows keeps its earlier tokens.
std::vector<Message> adapt(const std::vector<Message>& messages, const Capabilities& capabilities,
                           const ShowsRole& shows, std::vector<std::string>& warnings);

/// Removes from a prompt what `adapt` added only for the template's eyes.
void remove_wrappers(jinja::Rendered& prompt, const ReplyFormat& format);

/// A user's turn that says what `message` says, and who said it.
Message as_user_turn(const Message& message);

}  // namespace tandem::chat
