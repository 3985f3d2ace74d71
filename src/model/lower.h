#pragma once

#include "compute/ops/kv_type.h"
#include "model/spec.h"

namespace tandem::model {

struct LayerRange {
  size_t first = 0, end = SIZE_MAX;
};

/// Turns a model into a flat program of steps. With `outputs_hidden`, its hidden-state output is every row after the
/// output norm. A program for a range of layers takes the residual before them as its input, and unless it has the last
/// layer, gives the residual after them as its hidden-state output, in place of logits.
ops::Program lower(const ModelSpec& spec, ops::KvType key_type = ops::KvType::F16, bool outputs_hidden = false,
                   LayerRange layers = {});

/// Lowers an MTP head. Its input is the two normalised vectors, concatenated, and its hidden-state output is the head's
/// own, for the rows that want logits.
ops::Program lower(const MtpHead& mtp_head, const ModelSpec& spec, ops::KvType key_type);

}  // namespace tandem::model
