#pragma once

#include "app/server/call.h"
#include "app/server/service.h"
#include "text/chat/conversation.h"

namespace tandem::server {

/// The body of a call to /v1/chat/completions.
chat::Conversation read_chat_request(const Service& service, Call& call);

}  // namespace tandem::server
