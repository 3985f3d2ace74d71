#pragma once

#include <map>
#include <vector>

#include "compute/cuda/constants.h"
#include "compute/cuda/frame.h"
#include "compute/cuda/staging_buffer.h"

namespace tandem::cuda {

/// Launches the steps that advance recurrent state. A state is floats: for each layer, the convolution's last inputs,
/// then the heads' matrices. Draft rows log their inputs, for replay().
class Recurrence {
 public:
  Recurrence(const ops::Program& program, const ops::Capacity& capacity, Constants& constants, Arena& arena);

  uint64_t state_bytes() const { return state_floats_ * sizeof(float); }
  void set_states(std::byte* states) { states_ = reinterpret_cast<float*>(states); }

  /// Whether the current batch has draft rows to log. Such a batch cannot replay a CUDA graph.
  bool logs() const { return branches_.end_row > 0; }

  void begin_batch(std::span<const ops::Span> spans, std::span<const ops::RowPlace> places, const Frame& frame,
                   StagingBuffer& staging_buffer);
  void run(const ops::Convolve& step, const Frame& frame) const;
  void run(const ops::DeltaNet& step, const Frame& frame) const;
  void replay(const ops::Span& span, ops::Path path, Frame frame, StagingBuffer& staging_buffer);

 private:
  struct Layer : ops::RecurrentLayer {
    size_t first_float, history_floats, matrix_floats;  ///< The layer's part of a state.
    float *channels, *betas, *alphas;                   ///< The logs of draft rows' inputs.
    const uint32_t* columns;
    const float* taps;
    const DeltaHead* heads;
  };

  static void add_filters(Layer& layer, Constants& constants);
  static void add_heads(Layer& layer, Constants& constants);
  void log(ops::BufferId id, float* to, const Frame& frame) const;

  /// Advances one piece of every span's state. A span that wants snapshots goes alone, and stops for each copy.
  template <class Arguments>
  void advance(Arguments arguments, Grid grid, size_t first_float, size_t floats, const Frame& frame) const;

  const Constants& constants_;
  std::map<ops::CacheId, Layer> layers_;
  size_t state_floats_ = 0;
  float* states_ = nullptr;
  Run* device_runs_ = nullptr;
  uint32_t* device_paths_ = nullptr;
  ops::Branches branches_;
  std::vector<Run> runs_;
  std::span<const ops::Span> spans_;
};

}  // namespace tandem::cuda
