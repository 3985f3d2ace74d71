#pragma once

#include "engine/speculation/drafter.h"
#include "model/spec.h"
#include "runtime/exec/runner.h"

namespace tandem::speculation {

/// Drafts with the model's own multi-token prediction (MTP) head. A token's row takes the target's hidden state at the
/// token before, so a page depends on no later token. Where that is unknown, as after a cache hit, it takes zeros.
class MtpDrafter final : public Drafter {
 public:
  MtpDrafter(exec::Runner& runner, const model::MtpHead& mtp_head);

  void follow(DraftState& state, size_t first, std::span<const float* const> hidden) override;
  std::span<const float> next(DraftState& state, std::span<const Token> drafted) override;

 private:
  const float* hidden_before(DraftState& state, size_t position) const;
  void add_input(Token token, const float* hidden);
  void clear_foreign_pages(const DraftState& state);
  void run(const DraftState& state, size_t first, ops::Logits logits);

  exec::Runner& runner_;
  ops::Matrix embedding_;
  ops::RmsNorm embedding_norm_, hidden_norm_;
  std::vector<std::byte> embedding_row_;
  std::vector<float> inputs_, own_hidden_;
  std::vector<Token> tokens_;
  std::vector<cache::NamespaceId> page_namespaces_;  ///< For each KV page, the namespace that last used it.
  std::vector<std::byte> zero_page_;
  ops::Batch batch_;
};

}  // namespace tandem::speculation
