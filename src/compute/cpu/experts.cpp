#include "compute/cpu/experts.h"

#include <algorithm>
#include <utility>

#include "compute/cpu/routing.h"

namespace tandem::cpu {
namespace {

/// Tasks for each thread: enough to even out their loads, and no more, since each starts a new stream from memory.
constexpr size_t kTasksPerThread = 8;

struct Slice {
  size_t first;
  size_t end;

  Slice(size_t index, size_t slices, size_t panels)
      : first(panels * index / slices), end(panels * (index + 1) / slices) {}
};

}  // namespace

Mixture::Mixture(const ops::Program& program, size_t max_rows, const Kernels& kernels, ThreadPool& threads,
                 Products& products, Arena& arena)
    : kernels_(kernels), threads_(threads), products_(products) {
  size_t pairs = 0;
  size_t hidden_width = 0;
  uint64_t encoded_bytes = 0;
  uint64_t gathered_bytes = 0;
  const auto reserve = [&](ops::BufferId choices, ops::MatrixId id, bool is_down) {
    const ops::Matrix& matrix = program.matrices[id];
    pairs = std::max(pairs, max_rows * program.buffer_widths[choices] / 2);
    hidden_width = std::max(hidden_width, is_down ? matrix.columns : matrix.rows);
    uint64_t& bytes = is_down ? encoded_bytes : gathered_bytes;
    bytes = std::max(bytes, Activations::bytes(matrix, is_down ? pairs : kChunkTokens));
    next_pair_.resize(std::max(next_pair_.size(), matrix.experts));
  };
  for (const auto* step : program.steps_of<ops::Experts>()) {
    for (const ops::MatrixId id : {step->gate, step->up, step->down}) reserve(step->choices, id, id == step->down);
  }
  for (const auto* step : program.steps_of<ops::ExpertsUp>()) reserve(step->choices, step->matrix, false);
  for (const auto* step : program.steps_of<ops::ExpertsDown>()) reserve(step->choices, step->matrix, true);
  for (const auto* step : program.steps_of<ops::ExpertsApart>()) reserve(step->choices, step->matrix, true);
  size_t scored = 0;
  for (const auto* step : program.steps_of<ops::Route>()) {
    if (!step->scoring.is_plain()) scored = std::max(scored, program.buffer_widths[step->logits]);
  }
  if (scored > 0) scores_ = Buffer::take(arena, threads.size(), scored);
  groups_.reserve(next_pair_.size() + pairs / kChunkTokens);
  pair_rows_ = arena.take<uint32_t>(pairs);
  pair_ranks_ = arena.take<uint32_t>(pairs);
  pair_weights_ = arena.take<float>(pairs);
  hidden_ = Buffer::take(arena, pairs, hidden_width);
  encoded_hidden_ = arena.take<std::byte>(encoded_bytes);
  for (size_t thread = 0; thread < threads.size(); ++thread) {
    gathered_.push_back({arena.take<std::byte>(gathered_bytes), arena.take<std::byte>(gathered_bytes)});
  }
}

void Mixture::run(const ops::Route& step, std::span<const Buffer> buffers, size_t rows) {
  const Buffer& logits = buffers[step.logits];
  threads_.for_each(rows, [&](size_t row, size_t thread) {
    const std::span<float> own(logits.row(row), logits.width);
    float* out = buffers[step.out].row(row);
    step.scoring.is_plain() ? route_by_softmax(kernels_, step, own, out)
                            : route_by_scores(kernels_, step, own, scores_.row(thread), out);
  });
}

void Mixture::run(const ops::Experts& step, const Weights& weights, std::span<const Buffer> buffers, size_t rows) {
  group_by_expert(buffers[step.choices], rows);
  if (groups_.empty()) return;
  project_up(weights[step.gate], &weights[step.up], buffers[step.in], rows, step.glu);
  project_down(weights[step.down], buffers[step.out]);
}

void Mixture::run(const ops::ExpertsUp& step, const Weights& weights, std::span<const Buffer> buffers, size_t rows) {
  const size_t width = weights[step.matrix].rows();
  group_by_expert(buffers[step.choices], rows);
  project_up(weights[step.matrix], nullptr, buffers[step.in], rows);
  threads_.for_each(pairs(), [&](size_t pair, size_t /*thread*/) {
    std::copy_n(hidden_.row(pair), width, buffers[step.out].row(pair_rows_[pair]) + pair_ranks_[pair] * width);
  });
}

void Mixture::run(const ops::ExpertsDown& step, const Weights& weights, std::span<const Buffer> buffers, size_t rows) {
  group_by_expert(buffers[step.choices], rows);
  gather_pairs(buffers[step.in], weights[step.matrix].columns());
  project_down(weights[step.matrix], buffers[step.out]);
}

/// A pair's part of a row need not be whole panels wide, so no padding is written.
void Mixture::run(const ops::ExpertsApart& step, const Weights& weights, std::span<const Buffer> buffers, size_t rows) {
  const PackedMatrix& matrix = weights[step.matrix];
  group_by_expert(buffers[step.choices], rows);
  gather_pairs(buffers[step.in], matrix.columns());
  const Activations inputs = products_.encode(hidden_, pairs(), matrix, encoded_hidden_);
  const auto tasks_of = [&](size_t /*team*/) { return groups_.size(); };
  threads_.for_each_by_team(tasks_of, [&](size_t team, size_t task, size_t thread) {
    const Group& group = groups_[task];
    const PanelWalk walk(matrix, team, products_.tile_panels(group.pairs));
    for (size_t position = 0; position < walk.size(); ++position) {
      const Panel panel = walk.at({group.expert, position}, walk.size(), {group.expert, 0});
      const float* sums = products_.multiply(panel, inputs.chunk(group.first_pair, group.pairs), thread);
      for (size_t row = panel.index * kPanelRows; row < (panel.index + panel.count) * kPanelRows; row += kPanelRows) {
        for (size_t pair = group.first_pair; pair < group.first_pair + group.pairs; ++pair, sums += kPanelRows) {
          float* out = buffers[step.out].row(pair_rows_[pair]) + pair_ranks_[pair] * matrix.rows() + row;
          for (size_t i = 0; i < std::min(kPanelRows, matrix.rows() - row); ++i)
            out[i] = step.accumulate ? out[i] + sums[i] : sums[i];
        }
      }
    }
  });
}

void Mixture::gather_pairs(const Buffer& in, size_t width) {
  threads_.for_each(pairs(), [&](size_t pair, size_t /*thread*/) {
    std::copy_n(in.row(pair_rows_[pair]) + pair_ranks_[pair] * width, width, hidden_.row(pair));
  });
}

void Mixture::group_by_expert(const Buffer& choices, size_t rows) {
  const size_t used = choices.width / 2;
  const auto for_each_choice = [&](const auto& visit) {
    for (uint32_t row = 0; row < rows; ++row) {
      for (uint32_t rank = 0; rank < used; ++rank) {
        const float expert = choices.row(row)[rank];
        if (expert != ops::Experts::kNoExpert) visit(next_pair_[static_cast<size_t>(expert)]++, row, rank);
      }
    }
  };
  std::ranges::fill(next_pair_, 0);
  for_each_choice([](size_t /*pair*/, uint32_t /*row*/, uint32_t /*rank*/) {});
  groups_.clear();
  for (size_t expert = 0, first = 0; expert < next_pair_.size(); ++expert) {
    const size_t count = std::exchange(next_pair_[expert], first);
    for (size_t done = 0; done < count; done += kChunkTokens) {
      groups_.push_back({expert, first + done, std::min(kChunkTokens, count - done)});
    }
    first += count;
  }
  for_each_choice([&](size_t pair, uint32_t row, uint32_t rank) {
    pair_rows_[pair] = row;
    pair_ranks_[pair] = rank;
    pair_weights_[pair] = choices.row(row)[used + rank];
  });
}

PanelWalk Mixture::walk_of(const PackedMatrix& matrix, const PackedMatrix& like, size_t team) const {
  const size_t tokens = ceil_div(pairs(), groups_.size());
  return {matrix, team, products_.tile_panels(tokens),
          PanelWalk::wants_streams(like, tokens, groups_.size() * like.part(team).count, threads_.teams()[team])};
}

void Mixture::project_up(const PackedMatrix& gate, const PackedMatrix* up, const Buffer& in, size_t rows,
                         ops::Glu glu) {
  const auto inputs = products_.encode_for_gate(in, rows, gate, up != nullptr ? *up : gate);
  const auto slices_of = [&](size_t team) {
    return std::min(walk_of(gate, gate, team).size(),
                    ceil_div(4 * kTasksPerThread * threads_.teams()[team].threads, groups_.size()));
  };
  const auto tasks_of = [&](size_t team) { return groups_.size() * slices_of(team); };
  threads_.for_each_by_team(tasks_of, [&](size_t team, size_t task, size_t thread) {
    const PanelWalk gates = walk_of(gate, gate, team);
    const PanelWalk ups = walk_of(up != nullptr ? *up : gate, gate, team);
    const size_t slices = slices_of(team);
    const Group& group = groups_[task / slices];
    const std::span<const uint32_t> members(pair_rows_ + group.first_pair, group.pairs);
    const Activations for_gate = inputs[0].gather(members, gathered_[thread][0]);
    const Activations for_up =
        inputs[1].data == inputs[0].data ? for_gate : inputs[1].gather(members, gathered_[thread][1]);
    const Group& next = groups_[std::min(task / slices + 1, groups_.size() - 1)];
    const Slice slice(task % slices, slices, gates.size());
    for (size_t position = slice.first; position < slice.end; ++position) {
      const auto panel = [&](const PanelWalk& walk) {
        return walk.at({group.expert, position}, walk.size(), {next.expert, 0});
      };
      if (up != nullptr) {
        products_.multiply_gated(glu, panel(gates), panel(ups), {for_gate, for_up}, thread, hidden_, group.first_pair);
      } else {
        products_.multiply_into(panel(gates), for_gate, thread, hidden_, group.first_pair);
      }
    }
  });
}

/// A task owns a slice of the output and visits the experts in order, which fixes the order of each sum.
void Mixture::project_down(const PackedMatrix& down, const Buffer& out) {
  const Activations hidden = products_.encode(hidden_, pairs(), down, encoded_hidden_);
  const auto slices_of = [&](size_t team) {
    return std::min(walk_of(down, down, team).size(), kTasksPerThread * threads_.teams()[team].threads);
  };
  threads_.for_each_by_team(slices_of, [&](size_t team, size_t task, size_t thread) {
    const PanelWalk walk = walk_of(down, down, team);
    const Slice slice(task, slices_of(team), walk.size());
    for (size_t g = 0; g < groups_.size(); ++g) {
      const Group& group = groups_[g];
      const Activations chunk = hidden.chunk(group.first_pair, group.pairs);
      const auto then = g + 1 < groups_.size() ? PanelWalk::Visit{groups_[g + 1].expert, slice.first}
                                               : PanelWalk::Visit{groups_[0].expert, slice.end};
      for (size_t position = slice.first; position < slice.end; ++position) {
        const Panel panel = walk.at({group.expert, position}, slice.end, then);
        for (const uint32_t row : std::span(pair_rows_ + group.first_pair, group.pairs))
          panel.prefetch_output(out.row(row));
        const float* sums = products_.multiply(panel, chunk, thread);
        for (size_t p = 0; p < panel.count; ++p, sums += group.pairs * kPanelRows) {
          kernels_.scatter_add(sums, pair_rows_ + group.first_pair, pair_weights_ + group.first_pair, group.pairs,
                               out.data + (panel.index + p) * kPanelRows, out.stride);
        }
      }
    }
  });
}

}  // namespace tandem::cpu
