#pragma once

#include "model/block.h"

namespace tandem::model {

/// How a file orders a Gated DeltaNet's value heads, where several share a key head.
enum class ValueHeads {
  Grouped,  ///< Each key head's value heads are adjacent. Betas and alphas share a matrix, grouped likewise.
  Tiled,    ///< Value head i uses key head i mod key_heads.
};

/// The head counts and sizes from the "ssm.*" keys.
ops::DeltaNetShape read_delta_net_shape(const Reader& reader);

DeltaNet read_delta_net(const Block& block, const ops::DeltaNetShape& shape, ValueHeads order);

}  // namespace tandem::model
