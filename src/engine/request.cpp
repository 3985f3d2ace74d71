#include "engine/request.h"

#include <array>

#include "compute/ops/batch.h"

namespace tandem::engine {

std::string_view name_of(Finish finish) {
  constexpr std::array kNames{"end", "stop", "length", "context", "cancelled", "failed"};
  return kNames.at(static_cast<size_t>(finish));
}

std::string_view name_of(Progress::State state) {
  constexpr std::array kNames{"waiting", "reading", "generating", "paused", "finished"};
  return kNames.at(static_cast<size_t>(state));
}

double Progress::prompt_speed() const {
  return prompt_seconds > 0 ? static_cast<double>(prefilled_tokens - reused_tokens) / prompt_seconds : 0;
}

// The first token comes from prefill, so it does not count.
double Progress::generation_speed() const {
  return generated_tokens > 1 && generation_seconds > 0 ? static_cast<double>(generated_tokens - 1) / generation_seconds
                                                        : 0;
}

std::string Progress::reuse_note() const {
  std::string source;
  if (disk_tokens > 0 && disk_tokens < reused_tokens) {
    source = fmt::format("{} from memory and {} from disk", reused_tokens - disk_tokens, disk_tokens);
  } else if (reused_tokens > 0) {
    source = disk_tokens > 0 ? "from disk" : "from memory";
  }
  std::string reason;
  if (!may_reuse) {
    reason = "cache_prompt is off";
  } else if (disk_failed) {
    reason = "a file of the disk cache was unusable";
  } else if (matched_tokens >= reused_tokens + ops::kPageTokens) {
    reason = fmt::format("{} matched, but no checkpoint was nearer", matched_tokens);
  } else if (diverged_at) {
    reason = fmt::format("diverged at {}", *diverged_at);
  } else if (reused_tokens == 0) {
    reason = prompt_tokens <= ops::kPageTokens ? "shorter than a page" : "nothing cached begins like it";
  }
  return fmt::format("{}{}{}", source, source.empty() || reason.empty() ? "" : "; ", reason);
}

// Agents decide to compact their history by matching parts of this wording.
ContextOverflow::ContextOverflow(size_t prompt, size_t context)
    : Error(fmt::format("prompt is too long: {} tokens > {} maximum. The request exceeds the available context size; "
                        "maximum context length is {} tokens (context_length_exceeded). Shorten it, or raise -c",
                        prompt, context - 1, context)),
      prompt_tokens(prompt),
      context_tokens(context) {}

}  // namespace tandem::engine
