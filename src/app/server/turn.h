#pragma once

#include <vector>

#include "app/server/settings.h"
#include "text/chat/chat.h"

namespace tandem::server {

/// One generation, read as an assistant's turn.
class Turn {
 public:
  enum class End { Natural, Calls, StopString, Length };

  /// What one token added. The last step of a turn has no token, and holds what the parser had kept back.
  struct Step {
    chat::Events events;
    Json logprob;  ///< The token's entry, if that was asked for.
  };

  Turn(const tokenizer::Tokenizer& tokenizer, chat::ReplyParser parser, const engine::Request& request);

  std::vector<Step> read(const engine::Update& update);

  const engine::Progress& progress() const { return progress_; }
  /// The tokens up to the last one that added reasoning.
  size_t reasoning_tokens() const { return reasoning_tokens_; }
  /// Once it has finished.
  End end() const;

 private:
  chat::Events note(chat::Events events);

  const tokenizer::Tokenizer& tokenizer_;
  chat::ReplyParser parser_;
  std::vector<Token> visible_;
  bool wants_logprobs_;
  engine::Progress progress_;
  size_t tokens_ = 0;
  size_t reasoning_tokens_ = 0;
  bool has_calls_ = false;
  bool has_whole_call_ = false;
};

struct Turns {
  std::vector<engine::Request> requests;
  std::vector<Turn> turns;
};

/// One request and one reader for each choice.
Turns prepare_turns(const Service& service, Call& call, const chat::Conversation& conversation,
                    const Settings& settings);

}  // namespace tandem::server
