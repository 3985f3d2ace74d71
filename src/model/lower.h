#pragma once

#include "compute/ops/kv_type.h"
#include "model/spec.h"

namespace tandem::model {

struct LayerRange {
  size_t first = 0, end = SIZE_MAX;
};

/// With `outputs_hidden`, the program's tap is every row's hidden state, after the output norm. A program for only some
/// layers has the residual before them as its input, and that after them as its tap, in place of the logits.
ops::Program lower(const ModelSpec& spec, ops::KvType key_type = ops::KvType::F16, bool outputs_hidden = false,
                   LayerRange layers = {});

/// Its input is the two normalised vectors, and its tap is its own hidden state, for the rows that want logits.
ops::Program lower(const MtpHead& mtp_head, const ModelSpec& spec, ops::KvType key_type);

}  // namespace tandem::model
