// OpenAI's /v1/chat/completions, and llama-server's /apply-template.

#include <set>

#include "app/server/openai/chat_request.h"
#include "app/server/openai/choices_reply.h"
#include "app/server/openai/custom_tools.h"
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

using CustomNames = std::set<std::string>;

CustomNames custom_tool_names(const Field& body) {
  CustomNames names;
  for (const Field& tool : body["tools"].items()) {
    if (tool["type"].json() == "custom") names.insert(tool["custom"].or_else(tool)["name"].string());
  }
  return names;
}

/// `text` is a function's arguments or a custom tool's input.
Json describe_call(const std::string& name, const std::string& text, bool is_custom) {
  const char* type = is_custom ? "custom" : "function";
  return {
      {"id", random_id("call_")}, {"type", type}, {type, {{"name", name}, {is_custom ? "input" : "arguments", text}}}};
}

Json describe_message(const chat::Message& message, const CustomNames& custom_names) {
  Json result{{"role", "assistant"}, {"content", message.text()}};
  if (message.reasoning) result["reasoning_content"] = *message.reasoning;
  for (const chat::ToolCall& call : message.tool_calls) {
    const bool is_custom = custom_names.contains(call.name);
    CustomInput input;
    std::string text = is_custom ? input.add(call.arguments) : call.arguments;
    if (is_custom) text += input.finish();
    result["tool_calls"].push_back(describe_call(call.name, text, is_custom));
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
           {"message", describe_message(chat::collect(choices_[i].events), custom_names_)},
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
    std::optional<CustomInput> custom_input;  ///< Set if the latest call is a custom tool's.
    PromptProgress prefill;
  };

  /// The stream delta for an event, or null if it needs none.
  Json delta_of(const chat::Event& event, Choice& choice) const {
    const auto call_delta = [&](Json call) -> Json {
      call["index"] = choice.calls_sent - 1;
      return {{"tool_calls", Json::array({std::move(call)})}};
    };
    const auto input_delta = [&](const std::string& text) {
      return text.empty() ? Json() : call_delta({{"custom", {{"input", text}}}});
    };
    std::optional<CustomInput>& input = choice.custom_input;
    return std::visit(Overloaded{[](const chat::Text& e) { return Json{{"content", e.text}}; },
                                 [](const chat::Reasoning& e) { return Json{{"reasoning_content", e.text}}; },
                                 [&](const chat::CallStart& e) {
                                   ++choice.calls_sent;
                                   input.reset();
                                   if (custom_names_.contains(e.name)) input.emplace();
                                   return call_delta(describe_call(e.name, "", input.has_value()));
                                 },
                                 [&](const chat::CallArguments& e) {
                                   return input ? input_delta(input->add(e.json))
                                                : call_delta({{"function", {{"arguments", e.json}}}});
                                 },
                                 [&](const chat::CallEnd&) { return input ? input_delta(input->finish()) : Json(); }},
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
      if (Json delta = delta_of(event, choices_[index]); !delta.is_null()) send(std::move(delta));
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
  const CustomNames custom_names_ = custom_tool_names(call_.body());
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
