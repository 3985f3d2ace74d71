#pragma once

#include "compute/cpu/kernels.h"

/// The functions behind this instruction set's Kernels table, which describes them.
namespace tandem::cpu::TANDEM_ISA {

/// Which of a core's units multiply integers.
enum class Units { Vector, Amx };

/// The first three return false if the type is not one that they handle.
bool multiply_slab_scaled(quant::Type type, const PanelProduct& product, Units units);
bool multiply_group_scaled(quant::Type type, const PanelProduct& product, Units units);
bool multiply_grids(quant::Type type, const PanelProduct& product, Units units);
void multiply_floats(quant::Type type, const PanelProduct& product);

/// The halves of attend() for quantised pages: queries to scores, and their exponentials to the result.
void score_coded(const AttentionChunk& chunk, size_t keys);
void mix_coded(const AttentionChunk& chunk, size_t keys);

void gate(ops::Glu glu, float* gate, const float* up, size_t count);
void scatter_add(const float* sums, const uint32_t* rows, const float* factors, size_t tokens, float* out,
                 size_t out_stride);
void normalise(const float* in, const float* weights, float epsilon, size_t count, float* out);
void layer_norm(const float* in, const float* weights, const float* bias, float epsilon, size_t count, float* out);
void gelu(float* values, size_t count, bool is_exact);
void attend_span(const SpanAttention& work);
float exponentiate(float* values, size_t count);
void narrow(ops::KvType type, const float* values, size_t count, std::byte* out);
void attend(const AttentionChunk& chunk);
void blend(float* sums, float kept, const float* values, float added, size_t count);
void scale_by_sigmoid(float* values, const float* gates, size_t count);
void score_blocks(const BlockScores& work);
void scale_values(float* values, float factor, size_t count);
void soft_cap(float* values, float cap, size_t count);
void add_scaled(float* out, const float* values, float factor, size_t count);
void mix_streams(const float* values, const float* gates, size_t streams, size_t width, float* out);
void convolve(float* values, float* history, const float* taps, size_t tap_count, size_t count);
void apply_delta_rule(const DeltaRun& run);
uint32_t read_memory(const std::byte* bytes, size_t count, bool in_streams);
uint64_t multiply_in_registers(uint64_t rounds);

}  // namespace tandem::cpu::TANDEM_ISA

/// The functions in eight_lanes/, which an instruction set with more lanes takes from its base set.
namespace tandem::cpu::TANDEM_BASE_ISA {

void encode(Encoding encoding, const float* values, size_t columns, std::byte* slabs, size_t slab_stride);
void hadamard(float* values, size_t count, size_t block);

}  // namespace tandem::cpu::TANDEM_BASE_ISA
