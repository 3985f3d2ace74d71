// /v1/embeddings, and llama-server's /embedding.

#include <cmath>
#include <deque>

#include "app/server/failure.h"
#include "app/server/prompts.h"
#include "app/server/request_limits.h"
#include "app/server/routes.h"
#include "app/server/settings.h"
#include "base/digest.h"

namespace tandem::server {
namespace {

using Embedding = std::vector<float>;

/// Submits only as many inputs as can run at once, so that a long list leaves the queue to others.
std::vector<Embedding> embed_all(const session::Session& session, Call& call, std::span<const Tokens> inputs) {
  const CacheSettings cache(session, call);
  std::vector<Embedding> results;
  std::deque<engine::Generation> running;
  while (results.size() < inputs.size()) {
    if (call.client_gone()) fail<engine::Unavailable>("the server is stopping");
    const size_t next = results.size() + running.size();
    if (next < inputs.size() && running.size() < session.engine().runner().plan().sequences) {
      engine::Request request = cache.request();
      request.prompt = inputs[next];
      request.pooling = session.model().pooling;
      running.push_back(session.engine().submit(std::move(request)));
      continue;
    }
    engine::Update update = running.front().wait(std::chrono::milliseconds(100));
    if (!update.progress.finish) continue;
    results.push_back(std::move(update.embedding));
    running.pop_front();
  }
  return results;
}

std::vector<Tokens> read_inputs(const session::Session& session, const Field& body) {
  if (!session.model().pooling)
    throw Refusal(501, "this model serves no embeddings; give it --embeddings, or `embeddings: true` in its config");
  const Field field = body["input"].or_else(body["content"]);
  std::vector<Tokens> inputs = read_prompts(field, session, kMaxEmbeddings);
  for (const Tokens& input : inputs) {
    if (input.empty()) field.reject("is empty, or holds an empty text; give at least one token");
  }
  return inputs;
}

void scale_to_unit_length(Embedding& values) {
  double squares = 0;
  for (const double value : values) squares += value * value;
  if (!std::isfinite(squares))
    throw Refusal(500,
                  "the model gave NaN or infinity; its weights may be damaged, so fetch or convert the file again");
  for (float& value : values) value = squares > 0 ? static_cast<float>(value / std::sqrt(squares)) : 0;
}

}  // namespace

void post_embeddings(const session::Session& session, Call& call) {
  const Field body = call.body();
  const std::vector<Tokens> inputs = read_inputs(session, body);
  const std::string format = body["encoding_format"].string_or("float");
  if (format != "float" && format != "base64") body["encoding_format"].reject("must be float or base64");
  const ops::Program& program = session.engine().runner().program();
  const auto width = static_cast<int64_t>(program.buffer_widths[program.hidden_output->buffer]);
  const auto dimensions = static_cast<size_t>(body["dimensions"] ? body["dimensions"].integer(1, width) : width);

  Json data = Json::array();
  size_t tokens = 0;
  for (Embedding& values : embed_all(session, call, inputs)) {
    values.resize(dimensions);
    scale_to_unit_length(values);
    tokens += inputs[data.size()].size();
    data.push_back(
        {{"object", "embedding"},
         {"index", data.size()},
         {"embedding", format == "float" ? Json(values) : Json(to_base64(std::as_bytes(std::span(values))))}});
  }
  call.reply({{"object", "list"},
              {"model", session.id()},
              {"data", std::move(data)},
              {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}});
}

void post_native_embeddings(const session::Session& session, Call& call) {
  Json list = Json::array();
  for (Embedding& values : embed_all(session, call, read_inputs(session, call.body()))) {
    scale_to_unit_length(values);
    list.push_back({{"index", list.size()}, {"embedding", Json::array({values})}});
  }
  call.reply(list);
}

}  // namespace tandem::server
