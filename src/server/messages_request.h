#pragma once

#include "chat/conversation.h"
#include "server/call.h"
#include "server/service.h"

namespace tandem::server {

/// The body of a call to Anthropic's /v1/messages.
chat::Conversation read_messages_request(const Service& service, Call& call);

}  // namespace tandem::server
