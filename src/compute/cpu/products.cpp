#include "compute/cpu/products.h"

#include <algorithm>
#include <cstring>

#include "weights/quant/panel.h"

namespace tandem::cpu {
namespace {

void write_panels(const float* sums, const Panel& panel, size_t tokens, float* out, size_t stride, bool accumulate) {
  for (size_t index = panel.index; index < panel.index + panel.count; ++index) {
    for (size_t t = 0; t < tokens; ++t, sums += kPanelRows) {
      float* place = out + t * stride + index * kPanelRows;
      std::array<float, kPanelRows> values{};
      std::memcpy(values.data(), sums, sizeof values);
      if (accumulate) {
        for (size_t i = 0; i < kPanelRows; ++i) values[i] += place[i];
      }
      std::memcpy(place, values.data(), sizeof values);
    }
  }
}

void prefetch_outputs(const Panel& panel, size_t tokens, const float* out, size_t stride) {
  for (size_t t = 0; t < tokens; ++t) panel.prefetch_output(out + t * stride);
}

/// Cuts rows into chunks of nearly equal size, so that no chunk is left with too few to pay for its unpacking.
struct Chunks {
  size_t count;
  size_t rows;

  explicit Chunks(size_t all_rows)
      : count(ceil_div(all_rows, kChunkTokens)), rows(round_up(ceil_div(all_rows, count), 4)) {}
};

}  // namespace

Activations::Activations(std::byte* memory, Encoding form, size_t column_count, size_t row_count)
    : data(memory), encoding(form), columns(column_count), rows(row_count), slab_stride(row_count * slab_bytes(form)) {}

uint64_t Activations::bytes(const ops::Matrix& matrix, size_t rows) {
  return ceil_div(matrix.columns, kSlabColumns) * rows * slab_bytes(encoding_for(matrix.tensor.type));
}

Activations Activations::chunk(size_t first, size_t count) const {
  Activations part = *this;
  part.data += first * slab_bytes(encoding);
  part.rows = std::min(count, rows - first);
  return part;
}

Activations Activations::gather(std::span<const uint32_t> row_indices, std::byte* memory) const {
  if (row_indices.size() == 1) return chunk(row_indices[0], 1);
  const size_t size = slab_bytes(encoding);
  std::byte* out = memory;
  for (size_t slab = 0; slab * kSlabColumns < columns; ++slab) {
    for (const uint32_t row : row_indices) out = std::copy_n(data + slab * slab_stride + row * size, size, out);
  }
  return {memory, encoding, columns, row_indices.size()};
}

Products::Products(const ops::Program& program, size_t max_rows, const Kernels& kernels, ThreadPool& threads,
                   Arena& arena)
    : kernels_(kernels), threads_(threads) {
  std::array<uint64_t, 2> input_bytes{};
  uint64_t panel_bytes = 0;
  for (const ops::Matrix& matrix : program.matrices) {
    input_bytes[0] = std::max(input_bytes[0], Activations::bytes(matrix, max_rows));
    panel_bytes = std::max(panel_bytes, PackedMatrix::panel_bytes(matrix));
  }
  const auto reserve_second = [&](ops::MatrixId gate, ops::MatrixId up) {
    if (encoding_for(program.matrices[gate].tensor.type) == encoding_for(program.matrices[up].tensor.type)) return;
    input_bytes[1] = std::max(input_bytes[1], Activations::bytes(program.matrices[up], max_rows));
  };
  for (const auto* step : program.steps_of<ops::GatedUp>()) reserve_second(step->gate.matrix, step->up.matrix);
  for (const auto* step : program.steps_of<ops::Experts>()) reserve_second(step->gate, step->up);
  uint64_t head_bytes = 0;
  for (const auto* step : program.steps_of<ops::HeadLinear>())
    head_bytes = std::max(head_bytes, Activations::bytes(program.matrices[step->matrix], kChunkTokens));
  inputs_ = {arena.take<std::byte>(input_bytes[0]), arena.take<std::byte>(input_bytes[1])};
  for (size_t thread = 0; thread < threads.size(); ++thread) {
    const auto take_sums = [&] { return arena.take<float>(kernels.tile_panels * kChunkTokens * kPanelRows); };
    scratch_.push_back({{take_sums(), take_sums()},
                        arena.take<std::byte>(kernels.tile_panels * panel_bytes),
                        arena.take<std::byte>(head_bytes)});
  }
}

Activations Products::encode(const Buffer& in, size_t rows, const PackedMatrix& matrix, std::byte* memory) {
  const Activations encoded(memory, matrix.encoding(), matrix.columns(), rows);
  constexpr size_t kTaskRows = 8;
  threads_.for_each(ceil_div(rows, kTaskRows), [&](size_t task, size_t /*thread*/) {
    for (size_t row = task * kTaskRows; row < std::min(rows, (task + 1) * kTaskRows); ++row) {
      kernels_.encode(encoded.encoding, in.row(row), encoded.columns, encoded.chunk(row).data, encoded.slab_stride);
    }
  });
  return encoded;
}

std::array<Activations, 2> Products::encode_for_gate(const Buffer& in, size_t rows, const PackedMatrix& gate,
                                                     const PackedMatrix& up) {
  const Activations first = encode(in, rows, gate, inputs_[0]);
  return {first, up.encoding() == gate.encoding() ? first : encode(in, rows, up, inputs_[1])};
}

float* Products::multiply(const Panel& panel, const Activations& chunk, size_t thread, size_t slot) const {
  const PackedMatrix& matrix = *panel.matrix;
  float* sums = scratch_[thread].sums[slot];
  const std::byte* first = matrix.panel(panel.expert, panel.index, scratch_[thread].panel);
  for (size_t p = 1; p < panel.count; ++p)
    matrix.panel(panel.expert, panel.index + p, scratch_[thread].panel + p * matrix.panel_bytes());
  kernels_.multiply(matrix.type(), {.panel = first,
                                    .columns = matrix.columns(),
                                    .activations = chunk.data,
                                    .slab_stride = chunk.slab_stride,
                                    .tokens = chunk.rows,
                                    .sums = sums,
                                    .upcoming = panel.upcoming,
                                    .panels = panel.count});
  const std::span<const float> biases = panel.bias.empty() ? matrix.source().bias_of(panel.expert) : panel.bias;
  for (size_t p = 0; p < panel.count && !biases.empty(); ++p) {
    const std::span<const float> bias = biases.subspan((panel.index + p) * kPanelRows);
    std::array<float, kPanelRows> padded{};  // A whole panel's worth, which stays in vector registers.
    std::copy_n(bias.begin(), std::min(kPanelRows, bias.size()), padded.begin());
    for (size_t t = p * chunk.rows; t < (p + 1) * chunk.rows; ++t) {
      for (size_t i = 0; i < kPanelRows; ++i) sums[t * kPanelRows + i] += padded[i];
    }
  }
  return sums;
}

void Products::multiply_into(const Panel& panel, const Activations& chunk, size_t thread, const Buffer& out,
                             size_t first_row, bool accumulate) const {
  prefetch_outputs(panel, chunk.rows, out.row(first_row), out.stride);
  write_panels(multiply(panel, chunk, thread), panel, chunk.rows, out.row(first_row), out.stride, accumulate);
}

void Products::multiply_gated(ops::Glu glu, const Panel& gate, const Panel& up,
                              const std::array<Activations, 2>& chunks, size_t thread, const Buffer& out,
                              size_t first_row) const {
  prefetch_outputs(gate, chunks[0].rows, out.row(first_row), out.stride);
  Panel first = gate;
  Panel second = up;
  first.upcoming.panel = up.matrix->address(up.expert, up.index);
  second.upcoming.panel = gate.upcoming.panel;
  float* sums = multiply(first, chunks[0], thread, 0);
  kernels_.gate(glu, sums, multiply(second, chunks[1], thread, 1), gate.count * chunks[0].rows * kPanelRows);
  write_panels(sums, gate, chunks[0].rows, out.row(first_row), out.stride, false);
}

void Products::run(const ops::Linear& step, const Weights& weights, std::span<const Buffer> buffers, size_t rows) {
  const Chunks chunks(rows);
  const size_t width = tile_panels(rows);
  // Neighbours that take the same encoding share one input and one parallel loop.
  for (auto first = step.products.begin(), end = first; first != step.products.end(); first = end) {
    const Activations input = encode(buffers[step.in], rows, weights[first->weights.matrix], inputs_[0]);
    while (end != step.products.end() && weights[end->weights.matrix].encoding() == input.encoding) ++end;
    const auto visits_to = [&](auto product, size_t team) {
      return PanelWalk(weights[product->weights.matrix], team, width).size();
    };
    const auto visits_of = [&](size_t team) {
      size_t visits = 0;
      for (auto product = first; product != end; ++product) visits += visits_to(product, team);
      return visits;
    };
    const auto tasks_of = [&](size_t team) { return chunks.count * visits_of(team); };
    threads_.for_each_by_team(tasks_of, [&](size_t team, size_t task, size_t thread) {
      const size_t visits = visits_of(team);
      const size_t first_row = task / visits * chunks.rows;
      size_t position = task % visits;
      auto product = first;
      while (position >= visits_to(product, team)) position -= visits_to(product++, team);
      const PackedMatrix& matrix = weights[product->weights.matrix];
      const PanelWalk walk(matrix, team, width, PanelWalk::wants_streams(matrix, rows, visits, threads_.teams()[team]));
      multiply_into(walk.at(position, product->weights.bias), input.chunk(first_row, chunks.rows), thread,
                    buffers[product->out], first_row, product->accumulate);
    });
  }
}

/// A task encodes a chunk of one head for itself. Heads need not be whole panels wide, so no padding is written.
void Products::run(const ops::HeadLinear& step, const Weights& weights, std::span<const Buffer> buffers, size_t rows) {
  const PackedMatrix& matrix = weights[step.matrix];
  const size_t heads = matrix.source().experts;
  const Buffer &in = buffers[step.in], &out = buffers[step.out];
  const size_t in_size = in.width / heads, out_size = out.width / heads;
  const Chunks chunks(rows);
  const auto tasks_of = [&](size_t /*team*/) { return heads * ceil_div(rows, chunks.rows); };
  threads_.for_each_by_team(tasks_of, [&](size_t team, size_t task, size_t thread) {
    const size_t head = task % heads, first_row = task / heads * chunks.rows;
    const Activations chunk(scratch_[thread].head, matrix.encoding(), matrix.columns(),
                            std::min(chunks.rows, rows - first_row));
    const auto out_of = [&](size_t t) { return out.row(first_row + t) + head * out_size; };
    for (size_t t = 0; t < chunk.rows; ++t) {
      const float* values = in.row(first_row + t) + head * in_size;
      kernels_.encode(chunk.encoding, values, chunk.columns, chunk.chunk(t).data, chunk.slab_stride);
      if (team == 0) std::copy(values + matrix.columns(), values + in_size, out_of(t) + matrix.rows());
    }
    const PanelWalk walk(matrix, team, tile_panels(chunk.rows));
    for (size_t position = 0; position < walk.size(); ++position) {
      const Panel panel = walk.at({head, position}, walk.size(), {std::min(head + 1, heads - 1), 0});
      const float* sums = multiply(panel, chunk, thread);
      for (size_t row = panel.index * kPanelRows; row < (panel.index + panel.count) * kPanelRows; row += kPanelRows) {
        const size_t count = std::min(kPanelRows, matrix.rows() - row);
        for (size_t t = 0; t < chunk.rows; ++t, sums += kPanelRows) std::copy_n(sums, count, out_of(t) + row);
      }
    }
  });
}

void Products::run(const ops::GatedUp& step, const Weights& weights, std::span<const Buffer> buffers, size_t rows) {
  const PackedMatrix& gate = weights[step.gate.matrix];
  const PackedMatrix& up = weights[step.up.matrix];
  const auto inputs = encode_for_gate(buffers[step.in], rows, gate, up);
  const Chunks chunks(rows);
  const size_t width = tile_panels(rows);
  const auto tasks_of = [&](size_t team) { return chunks.count * PanelWalk(gate, team, width).size(); };
  threads_.for_each_by_team(tasks_of, [&](size_t team, size_t task, size_t thread) {
    const size_t visits = PanelWalk(gate, team, width).size();
    const bool in_streams = PanelWalk::wants_streams(gate, rows, visits, threads_.teams()[team]);
    const size_t first_row = task / visits * chunks.rows;
    multiply_gated(step.glu, PanelWalk(gate, team, width, in_streams).at(task % visits, step.gate.bias),
                   PanelWalk(up, team, width, in_streams).at(task % visits, step.up.bias),
                   {inputs[0].chunk(first_row, chunks.rows), inputs[1].chunk(first_row, chunks.rows)}, thread,
                   buffers[step.out], first_row);
  });
}

}  // namespace tandem::cpu
