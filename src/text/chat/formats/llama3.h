#pragma once

#include "text/chat/formats/qwen_json.h"

namespace tandem::chat {

/// Llama 3.1 and later. Qwen's tags are read too, since a prompt or a fine-tune may ask for them.
inline constexpr ReplyFormat kLlama3{.signature = R"({"name": "pq7tool", "parameters": {"key")",
                                     .reasoning = kQwenJson.reasoning,
                                     .call = kQwenJson.call,
                                     .result = kQwenJson.result,
                                     .notations = kQwenNotations,
                                     .untagged_prefix = "<|python_tag|>",
                                     .framing = {"{\"name\": ", ", \"parameters\": ", "}"}};

}  // namespace tandem::chat
