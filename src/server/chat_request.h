#pragma once

#include "chat/conversation.h"
#include "server/call.h"
#include "server/service.h"

namespace tandem::server {

/// The body of a call to /v1/chat/completions.
chat::Conversation read_chat_request(const Service& service, Call& call);

}  // namespace tandem::server
