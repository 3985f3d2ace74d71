#include <cmath>

#include "base/error.h"
#include "base/process.h"
#include "cli/commands.h"
#include "cli/load.h"
#include "cli/prompt.h"
#include "exec/lone_sequence.h"
#include "sampling/logprobs.h"

namespace tandem::cli {
namespace {

constexpr size_t kDefaultChunk = 512;
constexpr size_t kSmallestChunk = 4;
constexpr size_t kLogitRows = 64;

/// Negative log-likelihoods.
struct Losses {
  double count = 0;
  double sum = 0;
  double squares = 0;

  void add(double loss) {
    count += 1;
    sum += loss;
    squares += loss * loss;
  }

  double perplexity() const { return std::exp(sum / count); }

  double standard_error() const {
    const double variance = std::max(0.0, squares / count - sum * sum / count / count);
    return count > 1 ? perplexity() * std::sqrt(variance / (count - 1)) : 0;
  }
};

/// As in llama-perplexity, the first half of a chunk is only context, so every scored token has some.
void score_chunk(exec::Runner& runner, std::span<const Token> chunk, Losses& losses) {
  exec::LoneSequence sequence(runner);
  sequence.append(chunk.first(chunk.size() / 2), ops::Logits::None);
  for (size_t first = chunk.size() / 2; first + 1 < chunk.size();) {
    const size_t count = std::min(runner.capacity().logit_rows, chunk.size() - 1 - first);
    sequence.append(chunk.subspan(first, count), ops::Logits::All);
    for (size_t i = 0; i < count; ++i) {
      const std::span<const float> logits = sequence.logits(i);
      losses.add(sampling::log_sum_exp(logits) - logits[static_cast<size_t>(chunk[first + i + 1])]);
    }
    first += count;
  }
}

}  // namespace

void perplexity(const config::Config& given) {
  config::Config config = given;
  config.prompt.escape = false;
  if (!config.wants_trained_context)
    config.runner.memory.context = config.runner.memory.context.value_or(kDefaultChunk);
  const std::string text = require_prompt(config.prompt);
  const LoadedModel model(config, {.logit_rows = kLogitRows});

  std::vector<Token> tokens = model.tokenizer.encode(text, {.parse_special = false});
  const size_t size = std::min(model.runner->plan().context, tokens.size());
  if (size < kSmallestChunk) {
    fail("perplexity needs chunks of at least {} tokens, but the text has {} and -c is {}", kSmallestChunk,
         tokens.size(), model.runner->plan().context);
  }
  const size_t chunks = std::min(tokens.size() / size, config.perplexity_chunks.value_or(SIZE_MAX));
  log::info("the text has {} tokens; scoring the second half of {} chunk(s) of {}", tokens.size(), chunks, size);

  Losses losses;
  for (size_t index = 0; index < chunks; ++index) {
    const std::span<Token> chunk = std::span(tokens).subspan(index * size, size);
    if (model.tokenizer.adds_bos()) chunk[0] = tokens[0];
    score_chunk(*model.runner, chunk, losses);
    write_stdout(fmt::format("[{}]{:.4f}{}", index + 1, losses.perplexity(), index + 1 < chunks ? "," : "\n"));
  }
  write_stdout(fmt::format("Final estimate: PPL = {:.4f} +/- {:.5f}\n", losses.perplexity(), losses.standard_error()));
}

}  // namespace tandem::cli
