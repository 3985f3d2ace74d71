// /tokenize and /detokenize.

#include "app/server/prompts.h"
#include "app/server/report.h"
#include "app/server/request_limits.h"
#include "app/server/routes.h"
#include "base/text.h"

namespace tandem::server {

void post_tokenize(const session::Session& session, Call& call) {
  const Field body = call.body();
  const Tokens tokens = read_tokens(body["content"], session.tokenizer(),
                                    {.add_special = body["add_special"].boolean_or(false),
                                     .parse_special = body["parse_special"].boolean_or(true),
                                     .limit = kMaxTokenized});
  if (tokens.size() > kMaxTokenized) {
    body["content"].reject(fmt::format("has more than {} tokens; send it in parts", kMaxTokenized));
  }
  if (!body["with_pieces"].boolean_or(false)) return call.reply({{"tokens", tokens}});
  Json entries = Json::array();
  for (const Token token : tokens) {
    const std::string_view piece = session.tokenizer().piece(token, true);
    entries.push_back({{"id", token}, {"piece", valid_utf8(piece) == piece ? Json(piece) : bytes_of(piece)}});
  }
  call.reply({{"tokens", std::move(entries)}});
}

void post_detokenize(const session::Session& session, Call& call) {
  Tokens tokens;
  for (const Field& token : call.body()["tokens"].items()) {
    tokens.push_back(static_cast<Token>(token.integer(0, static_cast<int64_t>(session.tokenizer().size()) - 1)));
  }
  call.reply({{"content", valid_utf8(session.tokenizer().decode(tokens, true))}});
}

}  // namespace tandem::server
