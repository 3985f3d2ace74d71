#include "engine/engine.h"

#include "base/stopwatch.h"

namespace tandem::engine {
namespace {

constexpr size_t kRecentRequests = 64;

}  // namespace

Engine::Engine(exec::Runner& runner, const tokenizer::Tokenizer& tokenizer, EngineOptions options)
    : runner_(runner),
      tokenizer_(tokenizer),
      options_(std::move(options)),
      work_(ops::work_per_token(runner.program())),
      cache_({runner.plan(), runner.executor(), runner.checkpoint_memory(), options_.store, options_.shelf}),
      scheduler_(cache_, runner.plan().sequences, runner.capacity().rows),
      pacer_(work_),
      status_{.cache = cache_.counts()} {
  TANDEM_CHECK(tokenizer.size() == runner.program().vocabulary_size());
  thread_ = std::thread(&Engine::serve, this);
}

Engine::~Engine() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_arrived_.notify_one();
  thread_.join();
}

Generation Engine::submit(Request request) {
  auto sequence = std::make_unique<Sequence>(std::move(request), tokenizer_, context(), next_id_++, work_);
  Generation generation(sequence->channel());
  const std::lock_guard lock(mutex_);
  if (open_requests_ >= runner_.plan().sequences + options_.queue_length) {
    fail<Unavailable>("the server is busy with {} requests; try again shortly", open_requests_);
  }
  ++open_requests_;
  arrivals_.push_back(std::move(sequence));
  work_arrived_.notify_one();
  return generation;
}

Status Engine::status() const {
  const std::lock_guard lock(mutex_);
  Status status = status_;
  for (const auto& sequence : arrivals_) status.live.push_back(sequence->progress());
  return status;
}

void Engine::serve() {
  while (take_arrivals()) {
    publish_status(scheduler_.remove_finished());
    if (!scheduler_.idle()) step();
    publish_status(scheduler_.remove_finished());
  }
  const auto stopped = std::make_exception_ptr(Unavailable("the server is stopping"));
  scheduler_.for_each_sequence([&](Sequence& sequence) { sequence.finish(Finish::Failed, stopped); });
  for (const auto& sequence : scheduler_.remove_finished()) sequence->post_end();
}

/// Waits while there is nothing to do. Returns false when the engine is to stop.
bool Engine::take_arrivals() {
  std::unique_lock lock(mutex_);
  work_arrived_.wait(lock, [&] { return stopping_ || !arrivals_.empty() || !scheduler_.idle(); });
  for (auto& sequence : arrivals_) {
    status_.live.push_back(sequence->progress());
    scheduler_.add(std::move(sequence));
  }
  arrivals_.clear();
  return !stopping_;
}

void Engine::step() {
  const std::vector<Scheduler::Share>& shares = scheduler_.plan_step(pacer_);
  publish_status({});
  if (shares.empty()) return;
  const Stopwatch watch;
  if (!compute(shares)) {
    for (const Scheduler::Share& share : shares) cache_.abandon(*share.sequence);
    return;
  }
  account(shares, watch.seconds());
  size_t logit_row = 0;
  for (const Scheduler::Share& share : shares) {
    Sequence& sequence = *share.sequence;
    cache_.commit(sequence, share.rows);
    if (sequence.uncomputed() > 0) continue;
    const size_t generated_before = sequence.progress().generated_tokens;
    try {
      sequence.continue_from(runner_.executor().logits(logit_row++), masked_logits_);
    } catch (const std::exception&) {
      sequence.finish(Finish::Failed, std::current_exception());
    }
    totals_.generated_tokens += sequence.progress().generated_tokens - generated_before;
    totals_.longest_sequence = std::max(totals_.longest_sequence, sequence.tokens().size());
  }
}

/// Returns false if the step failed, or was abandoned.
bool Engine::compute(const std::vector<Scheduler::Share>& shares) {
  batch_.clear();
  for (const auto& [sequence, rows] : shares) {
    const Holding& holding = sequence->holding();
    ops::Span& span =
        batch_.add_chain(sequence->tokens().subspan(sequence->computed(), rows), sequence->computed(),
                         holding.lease.pages, rows == sequence->uncomputed() ? ops::Logits::Last : ops::Logits::None);
    span.state_slot = holding.state.slot;
    span.snapshots = holding.state.snapshots;
  }
  try {
    return runner_.executor().run(batch_, [&] { return stopping_ || is_mostly_unwanted(shares); });
  } catch (const std::exception& error) {
    if (dynamic_cast<const ops::DeviceFault*>(&error) != nullptr) {
      const std::lock_guard lock(mutex_);
      status_.fault = error.what();
    }
    for (const Scheduler::Share& share : shares) share.sequence->finish(Finish::Failed, std::current_exception());
    return false;
  }
}

/// A full batch can take many seconds, so it is abandoned once that saves more than it costs the other requests.
bool Engine::is_mostly_unwanted(const std::vector<Scheduler::Share>& shares) const {
  size_t unwanted = 0;
  size_t wanted = 0;
  for (const auto& [sequence, rows] : shares) {
    if (sequence->channel()->cancelled()) {
      unwanted += rows;
    } else {
      wanted += rows + cache_.tokens_at_risk(*sequence);
    }
  }
  return unwanted > wanted;
}

void Engine::account(const std::vector<Scheduler::Share>& shares, double seconds) {
  double prompt_macs = 0;
  double generation_macs = 0;
  for (const auto& [sequence, rows] : shares) {
    const bool is_decoding = sequence->progress().generated_tokens > 0 && sequence->uncomputed() == 1;
    (is_decoding ? generation_macs : prompt_macs) +=
        pacer_.cost(rows, sequence->computed(), rows == sequence->uncomputed());
    if (!is_decoding) totals_.prompt_tokens += rows;
  }
  const double macs = prompt_macs + generation_macs;
  pacer_.record(macs, seconds, prompt_macs == 0);
  totals_.prompt_seconds += seconds * prompt_macs / macs;
  totals_.generation_seconds += seconds * generation_macs / macs;
  totals_.sequences_in_steps += shares.size();
  ++totals_.steps;
}

/// A caller hears of the end last, so that the status and the log already agree with it.
void Engine::publish_status(const std::vector<std::unique_ptr<Sequence>>& finished) {
  for (const auto& sequence : finished) {
    ++totals_.requests;
    totals_.failed_requests += sequence->progress().finish == Finish::Failed ? 1 : 0;
    totals_.reused_tokens += sequence->progress().reused_tokens;
    totals_.disk_tokens += sequence->progress().disk_tokens;
    if (options_.on_finish) options_.on_finish(sequence->progress());
  }
  const std::lock_guard lock(mutex_);
  open_requests_ -= finished.size();
  for (const auto& sequence : finished) status_.recent.push_front(sequence->progress());
  if (status_.recent.size() > kRecentRequests) status_.recent.resize(kRecentRequests);
  status_.live.clear();
  scheduler_.for_each_sequence([&](const Sequence& sequence) { status_.live.push_back(sequence.progress()); });
  status_.cache = cache_.counts();
  status_.totals = totals_;
  for (const auto& sequence : finished) sequence->post_end();
}

}  // namespace tandem::engine
