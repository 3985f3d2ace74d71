// OpenAI's /v1/chat/completions, and llama-server's /apply-template.

#include "app/server/openai/chat_request.h"
#include "app/server/openai/choices_reply.h"
#include "app/server/report.h"
#include "app/server/routes.h"
#include "app/server/settings.h"
#include "base/overloaded.h"

namespace tandem::server {
namespace {

std::string_view finish_reason(const session::Turn& turn) {
  return turn.end() == session::Turn::End::Length  ? "length"
         : turn.end() == session::Turn::End::Calls ? "tool_calls"
                                                   : "stop";
}

Json describe_call(const std::string& name, const std::string& arguments) {
  return {{"id", random_id("call_")}, {"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}};
}

Json describe_message(const chat::Message& message) {
  Json result{{"role", "assistant"}, {"content", message.text()}};
  if (message.reasoning) result["reasoning_content"] = *message.reasoning;
  for (const chat::ToolCall& call : message.tool_calls) {
    result["tool_calls"].push_back(describe_call(call.name, call.arguments));
  }
  return result;
}

class ChatReply : public ChoicesReply {
 public:
  ChatReply(const session::Session& session, Call& call, const Settings& settings, std::vector<session::Turn> turns)
      : ChoicesReply(session, call, "chatcmpl-"),
        settings_(settings),
        turns_(std::move(turns)),
        choices_(turns_.size()) {}

  void begin() override {
    for (size_t i = 0; i < turns_.size(); ++i) call_.send(chunk(i, {{"role", "assistant"}, {"content", nullptr}}));
  }

  void advance(size_t index, const engine::Update& update) override {
    Choice& choice = choices_[index];
    if (const Json prefill = choice.prefill.news(update.progress); settings_.return_progress && !prefill.is_null()) {
      Json body = chunk(index, Json::object());
      body["prompt_progress"] = prefill;
      call_.send(body);
    }
    for (session::Turn::Step& step : turns_[index].read(update)) {
      if (call_.streaming()) {
        send_step(index, step);
        continue;
      }
      for (chat::Event& event : step.events) chat::append(choice.events, std::move(event));
      if (step.scored_token != nullptr)
        choice.logprobs.push_back(logprob_entry(session_.tokenizer(), turns_[index], step));
    }
    if (!update.progress.finish) return;
    Json body = chunk(index, Json::object());
    body["choices"][0]["finish_reason"] = finish_reason(turns_[index]);
    body["timings"] = timings_of(update.progress);
    call_.send(body);
  }

  void heartbeat(size_t index) override { call_.send(chunk(index, Json::object())); }

  Json whole() override {
    Json choices = Json::array();
    for (size_t i = 0; i < turns_.size(); ++i) {
      choices.push_back(
          {{"index", i},
           {"message", describe_message(chat::collect(choices_[i].events))},
           {"logprobs", settings_.top_logprobs ? Json{{"content", std::move(choices_[i].logprobs)}} : Json()},
           {"finish_reason", finish_reason(turns_[i])}});
    }
    return with_usage(envelope(std::move(choices)));
  }

 private:
  struct Choice {
    chat::Events events;
    Json::array_t logprobs;
    size_t calls_sent = 0;
    PromptProgress prefill;
  };

  /// The stream delta for an event, or null if it needs none.
  static Json delta_of(const chat::Event& event, size_t& calls_sent) {
    const auto call_delta = [&](Json call) -> Json {
      call["index"] = calls_sent - 1;
      return {{"tool_calls", Json::array({std::move(call)})}};
    };
    return std::visit(
        Overloaded{[](const chat::Text& e) { return Json{{"content", e.text}}; },
                   [](const chat::Reasoning& e) { return Json{{"reasoning_content", e.text}}; },
                   [&](const chat::CallStart& e) {
                     ++calls_sent;
                     return call_delta(describe_call(e.name, ""));
                   },
                   [&](const chat::CallArguments& e) { return call_delta({{"function", {{"arguments", e.json}}}}); },
                   [](const chat::CallEnd&) { return Json(); }},
        event);
  }

  /// Sends one token's events. Its log-probability goes with the first delta, or with an empty one.
  void send_step(size_t index, const session::Turn::Step& step) {
    Json logprob = logprob_entry(session_.tokenizer(), turns_[index], step);
    const auto send = [&](Json delta) {
      Json body = chunk(index, std::move(delta));
      if (!logprob.is_null()) body["choices"][0]["logprobs"]["content"].push_back(std::exchange(logprob, {}));
      if (settings_.timings_per_token) body["timings"] = timings_of(turns_[index].progress());
      call_.send(body);
    };
    for (const chat::Event& event : step.events) {
      if (Json delta = delta_of(event, choices_[index].calls_sent); !delta.is_null()) send(std::move(delta));
    }
    if (!logprob.is_null()) send(Json::object());
  }

  Json chunk(size_t index, Json delta) const {
    return envelope(Json::array(
        {{{"index", index}, {"delta", std::move(delta)}, {"logprobs", nullptr}, {"finish_reason", nullptr}}}));
  }

  const char* object_name() const override { return call_.streaming() ? "chat.completion.chunk" : "chat.completion"; }

  Json with_usage(Json body) const override {
    std::vector<engine::Progress> generations;
    size_t reasoning_tokens = 0;
    for (const session::Turn& turn : turns_) {
      generations.push_back(turn.progress());
      reasoning_tokens += turn.reasoning_tokens();
    }
    body["usage"] = usage_of(generations, generations.size());
    body["usage"]["completion_tokens_details"]["reasoning_tokens"] = reasoning_tokens;
    body["timings"] = timings_of(generations.front());
    return body;
  }

  const Settings& settings_;
  std::vector<session::Turn> turns_;
  std::vector<Choice> choices_;
};

}  // namespace

void post_chat_completions(const session::Session& session, Call& call) {
  const Field body = call.body();
  Settings settings(session, call);
  const size_t top = read_top_logprobs(body["top_logprobs"].or_else(body["n_probs"]));
  if (body["logprobs"].boolean_or(top > 0)) settings.top_logprobs = top;
  auto [requests, turns] = prepare_turns(session, call, read_chat_request(session, call), settings);
  ChatReply reply(session, call, settings, std::move(turns));
  generate(session.engine(), call, std::move(requests), reply);
}

void post_apply_template(const session::Session& session, Call& call) {
  chat::Prompt prompt = session.chat().render(read_chat_request(session, call));
  for (const std::string& warning : prompt.warnings) call.warn(warning);
  call.reply({{"prompt", std::move(prompt.text)}});
}

}  // namespace tandem::server
