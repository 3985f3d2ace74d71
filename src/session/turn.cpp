#include "session/turn.h"

namespace tandem::session {

Turn::Turn(chat::ReplyParser parser, const engine::Request& request, std::vector<std::string> warnings)
    : parser_(std::move(parser)),
      warnings_(std::move(warnings)),
      visible_(request.visible_control_tokens),
      wants_logprobs_(request.top_logprobs.has_value()),
      progress_{.prompt_tokens = request.prompt.size()} {}

std::vector<Turn::Step> Turn::read(const engine::Update& update) {
  progress_ = update.progress;
  std::vector<Step> steps;
  for (const engine::GeneratedToken& token : update.tokens) {
    ++tokens_;
    steps.push_back({note(parser_.feed(token.text)), wants_logprobs_ ? &token : nullptr});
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

bool was_cut_short(const engine::Progress& progress) {
  return progress.finish == engine::Finish::MaxTokens || progress.finish == engine::Finish::ContextFull;
}

}  // namespace tandem::session
