#pragma once

#include "app/server/call.h"
#include "session/session.h"
#include "text/chat/conversation.h"

namespace tandem::server {

/// Reads the conversation from the body of a call to Anthropic's /v1/messages.
chat::Conversation read_messages_request(const session::Session& session, Call& call);

}  // namespace tandem::server
