#pragma once

#include "chat/conversation.h"
#include "server/responses_tools.h"
#include "server/service.h"

namespace tandem::server {

/// The body of a call to OpenAI's /v1/responses.
chat::Conversation read_responses_request(const Service& service, Call& call, const ResponsesTools& tools);

}  // namespace tandem::server
