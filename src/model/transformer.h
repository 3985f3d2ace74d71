#pragma once

#include "model/delta_net.h"
#include "model/reader.h"
#include "model/rope_options.h"

namespace tandem::model {

/// What tells one architecture from another. Biases are used wherever a file has them.
struct TransformerTraits {
  enum class Experts { Never, Optional, Always };

  ops::Rope::Pairing rope_pairing;
  bool head_norms = false;
  bool requires_qkv_bias = false;
  Experts experts = Experts::Never;
  /// Set for Qwen's hybrids, in which most layers are Gated DeltaNets, attention is gated, and one expert is shared.
  std::optional<ValueHeads> hybrid;
};

ModelSpec read_transformer(Reader& reader, const TransformerTraits& traits, const RopeOptions& rope);
MtpHead read_mtp_block(Reader& reader, const TransformerTraits& traits, const ModelSpec& spec,
                       const std::string& block);

}  // namespace tandem::model
