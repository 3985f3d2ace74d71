#pragma once

#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "compute/ops/program.h"
#include "runtime/placement/options.h"

namespace tandem::exec {

using placement::kHost;

struct RunSegment {
  size_t device;
  size_t segment;
};

struct Transfer {
  size_t from, to;
  std::vector<ops::BufferId> buffers;
};

/// Starts a layer of the host's experts on a GPU, which takes those that it has in its slots or that are worth sending.
/// Each segment is that one Experts step.
struct ShareExperts {
  size_t gpu;
  size_t gpu_segment, host_segment;
};

/// Runs the rest of them on the host, and adds the result on the GPU.
struct JoinExperts {};

/// Writes Batch::inputs to a buffer.
struct Feed {
  size_t device;
  ops::BufferId buffer;
};

/// Reads a buffer into Batch::hidden_states.
struct Drain {
  size_t device;
  ops::BufferId buffer;
};

struct Action {
  std::variant<RunSegment, Transfer, ShareExperts, JoinExperts, Feed, Drain> what;
  bool is_for_logits = false;  ///< It concerns only the rows that want logits.
};

/// A program cut into a part for each device, with the order in which they work.
struct Partition {
  std::vector<ops::Program> parts;  ///< They number their buffers alike. An unused device's has no steps.
  std::vector<Action> actions;
  size_t logits_device = kHost;
  std::map<std::string, size_t> tensors;  ///< The device of each matrix and norm.
  std::map<size_t, size_t> mixers;        ///< For each layer, the device of its KV or recurrent state.

  /// The host memory through which a batch of `rows` rows passes between devices.
  uint64_t transfer_bytes(size_t rows) const;
};

struct Sites {
  size_t devices = 1;
  /// An output matrix that is tied to the embeddings is asked for as "output.weight".
  std::function<size_t(const std::string& tensor)> device_of;
  bool keeps_kv_on_host = false;
};

/// A step runs where its matrix lives, and is split if it has several that live apart. KV and recurrent state follow
/// the matrix that makes the keys, and other steps follow their input.
Partition partition(const ops::Program& program, const Sites& sites);

/// The name under which a matrix of the program is placed.
std::string placed_name(const ops::Matrix& matrix);

}  // namespace tandem::exec
