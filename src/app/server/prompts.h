#pragma once

#include <vector>

#include "app/server/request_limits.h"
#include "app/server/settings.h"

/// Prompts that no chat template shapes.
namespace tandem::server {

using Tokens = std::vector<Token>;

/// A string, or a list of ids and strings. Special tokens are added only if it starts with a string.
Tokens read_tokens(const Field& field, const tokenizer::Tokenizer& tokenizer, tokenizer::EncodeOptions options);

/// One prompt as above, or a list of them.
std::vector<Tokens> read_prompts(const Field& field, const tokenizer::Tokenizer& tokenizer, size_t most = kMaxChoices);

struct Gap {
  Field prefix;
  Field suffix;
  Field start;  ///< Of the text in the gap.
  Field files;  ///< Other files of the project: [{filename, text}].
};

/// A fill-in-the-middle prompt. What does not fit beside `max_tokens` is dropped, furthest from the gap first.
Tokens infill_prompt(const session::Session& session, const Gap& gap, size_t max_tokens);

/// One request for each choice of each prompt, bound by the call's grammar or schema.
std::vector<engine::Request> raw_requests(const session::Session& session, Call& call, const Settings& settings,
                                          std::span<const Tokens> prompts);

}  // namespace tandem::server
