#pragma once

#include "model/reader.h"

namespace tandem::model {

/// How a file orders the value heads, where several share a key head.
enum class ValueHeads {
  Grouped,  ///< Those of one key head are neighbours. Their betas and alphas share a matrix, in the same groups.
  Tiled,    ///< They cycle through the key heads.
};

ops::DeltaNetShape read_delta_net_shape(const Reader& reader);

/// `block` is "blk.N.".
DeltaNet read_delta_net(Reader& reader, const std::string& block, const ModelSpec& spec, ValueHeads order,
                        float epsilon);

}  // namespace tandem::model
