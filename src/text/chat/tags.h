#pragma once

#include <string_view>

namespace tandem::chat {

inline constexpr std::string_view kThink = "<think>";
inline constexpr std::string_view kEndThink = "</think>";
inline constexpr std::string_view kCall = "<tool_call>";
inline constexpr std::string_view kEndCall = "</tool_call>";
inline constexpr std::string_view kFunction = "<function=";
inline constexpr std::string_view kEndFunction = "</function>";
inline constexpr std::string_view kParameter = "<parameter=";
inline constexpr std::string_view kEndParameter = "</parameter>";
inline constexpr std::string_view kResponse = "<tool_response>";
inline constexpr std::string_view kEndResponse = "</tool_response>";
inline constexpr std::string_view kPythonTag = "<|python_tag|>";

/// Where the prompt leaves the model.
enum class ReplyStart {
  Fresh,          ///< It may open its own thinking.
  Thinking,       ///< Just after the opening tag.
  MidThinking,    ///< In thoughts that the client began.
  AfterThinking,  ///< Just after the closing tag, where line breaks are due.
  MidAnswer,      ///< In an answer that the client began.
};

}  // namespace tandem::chat
