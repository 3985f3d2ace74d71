#pragma once

#include "app/server/openai/responses_tools.h"
#include "session/session.h"
#include "text/chat/conversation.h"

namespace tandem::server {

/// Reads the conversation from the body of a call to OpenAI's /v1/responses.
chat::Conversation read_responses_request(const session::Session& session, Call& call, const ResponsesTools& tools);

}  // namespace tandem::server
