#pragma once

#include "text/chat/formats/qwen_json.h"

namespace tandem::chat {

inline constexpr grammar::CallFraming kQwenXmlFraming{
    "<tool_call>\n<function=", ">\n", "</function>\n</tool_call>",
    grammar::ParameterFraming{"<parameter=", ">\n", "\n</parameter>\n"}};

/// Qwen3-Coder, Qwen3.5 and later.
inline constexpr ReplyFormat kQwenXml{
    .matches = [](std::string_view call) { return call.find("<function=pq7tool>") != std::string_view::npos; },
    .reasoning = kQwenJson.reasoning,
    .call = kQwenJson.call,
    .result = kQwenJson.result,
    .notations = kQwenNotations,
    .framing = kQwenXmlFraming};

}  // namespace tandem::chat
