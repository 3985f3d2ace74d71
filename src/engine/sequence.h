#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/stopwatch.h"
#include "compute/ops/work.h"
#include "engine/generation.h"
#include "engine/holding.h"
#include "engine/text_stream.h"
#include "text/sampling/sampler.h"
#include "text/tokenizer/tokenizer.h"

namespace tandem::engine {

enum class Source { Memory, Disk };

/// A request inside the engine: its tokens so far, and how it turns logits into the next.
class Sequence {
 public:
  /// A request that cannot be served is an Error.
  Sequence(Request request, const tokenizer::Tokenizer& tokenizer, size_t context, uint64_t id,
           const ops::TokenWork& work = {});

  const std::shared_ptr<Channel>& channel() const { return channel_; }
  const Progress& progress() const { return progress_; }
  bool finished() const { return progress_.finish.has_value(); }
  const tokenizer::Tokenizer& tokenizer() const { return tokenizer_; }
  bool reuses_prompt() const { return request_.reuse_prompt; }
  bool saves_to_disk() const { return request_.reuse_prompt && request_.save_to_disk; }

  /// The prompt, then what has been generated.
  std::span<const Token> tokens() const { return tokens_; }
  std::span<const Token> prompt() const { return tokens().first(std::min(progress_.prompt_tokens, tokens_.size())); }
  /// The first `count` tokens, as the caches identify them.
  cache::Prefix prefix(size_t count) const { return {tokens().first(count), request_.cache_namespace}; }
  /// Those that may come from the cache. The last never does, since its logits are not kept.
  cache::Prefix reusable() const { return prefix(reuses_prompt() ? tokens_.size() - 1 : 0); }
  /// How many tokens have their KV in the lease, and are in the recurrent state.
  size_t computed() const { return computed_; }
  size_t uncomputed() const { return tokens_.size() - computed_; }
  bool is_decoding() const { return progress_.generated_tokens > 0 && uncomputed() == 1; }
  /// Before its limit or a full context.
  size_t tokens_left() const {
    return std::min(request_.max_tokens - progress_.generated_tokens, context_ - tokens_.size());
  }
  Holding& holding() { return holding_; }
  const Holding& holding() const { return holding_; }

  void start(const cache::PageCache::Overlap& overlap);
  /// Notes that the cache knows so many of the first tokens, whether or not they can be reused.
  void note_match(size_t tokens);
  void note_disk_failure() { progress_.disk_failed = true; }
  /// Notes that the cache has given it the first so many tokens.
  void skip_to(size_t tokens, Source source);
  void advance(size_t rows);
  void forget_computed() { computed_ = 0; }
  /// Call after its holding has been released.
  void pause();
  bool needs_shift() const { return tokens_.size() >= context_; }
  /// Call while it is paused.
  void shift();

  /// Null unless it wants an embedding.
  Pool* pool() { return pool_ ? &*pool_ : nullptr; }
  /// Chooses and posts the next token, which may finish the sequence. `scratch` is for a copy of the logits.
  void continue_from(std::span<const float> logits, std::vector<float>& scratch);
  /// What sampling alone would give. It changes nothing.
  Token would_choose(std::span<const float> logits, std::span<const Token> history) {
    return sampler_.sample(logits, history);
  }
  void note_drafts(size_t verified, size_t accepted);
  void finish(Finish reason, std::exception_ptr failure = {});
  /// Tells the caller that the sequence has finished, with its last token.
  void post_end();

 private:
  Token choose(std::span<const float> logits, std::vector<float>& scratch);
  std::optional<Finish> reason_to_finish(bool is_end_token) const;
  void estimate_remaining_time();
  void update_times();
  void post();

  Request request_;
  const tokenizer::Tokenizer& tokenizer_;
  size_t context_;
  ops::TokenWork work_;
  sampling::Sampler sampler_;
  TextStream text_;
  std::vector<Token> tokens_;
  std::optional<Pool> pool_;
  size_t computed_ = 0;
  Holding holding_;
  std::shared_ptr<Channel> channel_ = std::make_shared<Channel>();
  Progress progress_;
  std::optional<GeneratedToken> last_token_;
  std::exception_ptr failure_;
  Stopwatch age_;
  double next_report_seconds_;
  bool started_ = false;
};

}  // namespace tandem::engine
