#pragma once

#include "text/chat/formats/qwen_json.h"

namespace tandem::chat {

/// Llama 3.1 and later. Their fine-tunes often write Qwen's tags, so those are read too.
inline constexpr ReplyFormat kLlama3{.matches =
                                         [](std::string_view call) {
                                           return call.find(R"({"name": "pq7tool", "parameters": {"key")") !=
                                                  std::string_view::npos;
                                         },
                                     .reasoning = kQwenJson.reasoning,
                                     .call = kQwenJson.call,
                                     .result = kQwenJson.result,
                                     .notations = kQwenNotations,
                                     .untagged_prefix = "<|python_tag|>",
                                     .framing = {"{\"name\": ", ", \"parameters\": ", "}"}};

}  // namespace tandem::chat
