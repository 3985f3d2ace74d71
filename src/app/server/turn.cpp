#include "app/server/turn.h"

#include "app/server/report.h"

namespace tandem::server {

Turn::Turn(const tokenizer::Tokenizer& tokenizer, chat::ReplyParser parser, const engine::Request& request)
    : tokenizer_(tokenizer),
      parser_(std::move(parser)),
      visible_(request.visible_control_tokens),
      wants_logprobs_(request.top_logprobs.has_value()),
      progress_{.prompt_tokens = request.prompt.size()} {}

std::vector<Turn::Step> Turn::read(const engine::Update& update) {
  progress_ = update.progress;
  std::vector<Step> steps;
  for (const engine::GeneratedToken& token : update.tokens) {
    ++tokens_;
    steps.push_back(
        {note(parser_.feed(token.text)), wants_logprobs_ ? logprob_entry(tokenizer_, token, visible_) : Json()});
  }
  if (progress_.finish) steps.push_back({note(parser_.finish(progress_.finish != engine::Finish::EndToken))});
  return steps;
}

chat::Events Turn::note(chat::Events events) {
  for (const chat::Event& event : events) {
    if (std::holds_alternative<chat::Reasoning>(event)) reasoning_tokens_ = tokens_;
    if (const auto* call = std::get_if<chat::CallEnd>(&event)) {
      has_calls_ = true;
      has_whole_call_ |= call->complete;
    }
  }
  return events;
}

Turn::End Turn::end() const {
  if (was_cut_short(progress_)) return End::Length;
  if (progress_.finish == engine::Finish::StopString) return has_whole_call_ ? End::Calls : End::StopString;
  return has_calls_ ? End::Calls : End::Natural;
}

Turns prepare_turns(const Service& service, Call& call, const chat::Conversation& conversation,
                    const Settings& settings) {
  Turns result;
  for (size_t choice = 0; choice < settings.choices; ++choice) {
    chat::Prepared prepared = service.chat.prepare(conversation);
    // The engine would say so too, but only after the prompt had been rendered for every choice.
    if (prepared.prompt.size() >= service.engine.context()) {
      throw engine::ContextOverflow(prepared.prompt.size(), service.engine.context());
    }
    for (const std::string& warning : prepared.warnings) call.warn(warning);
    engine::Request& request = result.requests.emplace_back(settings.request(choice));
    request.prompt = std::move(prepared.prompt);
    request.constraint = std::move(prepared.constraint);
    request.visible_control_tokens = std::move(prepared.visible_control_tokens);
    result.turns.emplace_back(service.tokenizer(), std::move(prepared.parser), request);
  }
  return result;
}

}  // namespace tandem::server
