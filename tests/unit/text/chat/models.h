#pragma once

#include "text/chat/chat.h"
#include "text/tokenizer/vocabularies.h"

namespace tandem::test {

/// One token for each byte, ChatML's control tokens, and Qwen's tags as tokens of the given kind, if any.
inline tokenizer::Tokenizer chat_tokenizer(std::optional<TokenKind> tags = UserDefined, bool adds_bos = false) {
  Draft draft = bpe_draft("qwen2", {"a b"});
  draft.keys.set("tokenizer.ggml.bos_token_id", int64_t{draft.add("<s>", Control)});
  draft.keys.set("tokenizer.ggml.eos_token_id", int64_t{draft.add("<|im_end|>", Control)});
  draft.keys.set("tokenizer.ggml.add_bos_token", adds_bos);
  draft.add("<|im_start|>", Control);
  for (const char* tag : {"<think>", "</think>", "<tool_call>", "</tool_call>"}) {
    if (tags) draft.add(tag, *tags);
  }
  draft.add("<th");
  return draft.build();
}

inline chat::Message turn(std::string role, chat::Content content) {
  return {.role = std::move(role), .content = std::move(content)};
}

inline chat::Message call_turn(std::string arguments = "{}", chat::Content content = nullptr) {
  return {.role = "assistant", .content = std::move(content), .tool_calls = {{"call_1", "f", std::move(arguments)}}};
}

}  // namespace tandem::test
