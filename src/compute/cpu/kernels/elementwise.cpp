#include "compute/cpu/kernels/entry_points.h"
#include "compute/cpu/kernels/vector_math.h"

namespace tandem::cpu::TANDEM_ISA {

void gate(ops::Glu glu, float* gate, const float* up, size_t count) {
  const auto apply = [&](const auto& combine) TANDEM_INLINE_LAMBDA {
    for (size_t i = 0; i < count; i += kLanes) store(gate + i, combine(load<Floats>(gate + i), load<Floats>(up + i)));
  };
  if (glu == ops::Glu::Swish) {
    apply([](Floats g, Floats u) TANDEM_INLINE_LAMBDA { return times_sigmoid(g, g) * u; });
  } else if (glu == ops::Glu::Gelu) {
    apply([](Floats g, Floats u) TANDEM_INLINE_LAMBDA { return tanh_gelu(g) * u; });
  } else {
    apply([](Floats g, Floats u) TANDEM_INLINE_LAMBDA {
      const Floats limit = splat(ops::kClampLimit);
      const Floats capped = smaller_of(limit, g);
      return times_sigmoid(capped, capped * ops::kClampedSlope) * (smaller_of(limit, larger_of(-limit, u)) + 1.0F);
    });
  }
}

void scale_values(float* values, float factor, size_t count) {
  for (size_t i = 0; i < count; i += kLanes)
    store_up_to(values + i, count - i, load_up_to(values + i, count - i, 0) * factor);
}

/// tanh(x) = 2 sigmoid(2 x) - 1
void soft_cap(float* values, float cap, size_t count) {
  for (size_t i = 0; i < count; i += kLanes) {
    const Floats doubled = load_up_to(values + i, count - i, 0) * (2 / cap);
    store_up_to(values + i, count - i, times_sigmoid(splat(2 * cap), doubled) - cap);
  }
}

void scale_by_sigmoid(float* values, const float* gates, size_t count) {
  for (size_t i = 0; i < count; i += kLanes) {
    const size_t left = count - i;
    store_up_to(values + i, left, times_sigmoid(load_up_to(values + i, left, 0), load_up_to(gates + i, left, 0)));
  }
}

void add_scaled(float* out, const float* values, float factor, size_t count) {
  for (size_t i = 0; i < count; i += kLanes) {
    const size_t left = count - i;
    store_up_to(out + i, left,
                multiply_add(load_up_to(values + i, left, 0), splat(factor), load_up_to(out + i, left, 0)));
  }
}

void blend(float* sums, float kept, const float* values, float added, size_t count) {
  for (size_t i = 0; i < count; i += kLanes)
    store(sums + i, load<Floats>(sums + i) * kept + load<Floats>(values + i) * added);
}

void mix_streams(const float* values, const float* gates, size_t streams, size_t width, float* out) {
  for (size_t i = 0; i < width; i += kLanes) {
    const size_t left = width - i;
    Floats sum{};
    for (size_t first = i; first < streams * width; first += width)
      sum += times_sigmoid(load_up_to(values + first, left, 0), load_up_to(gates + first, left, 0));
    store_up_to(out + i, left, sum);
  }
}

void scatter_add(const float* sums, const uint32_t* rows, const float* factors, size_t tokens, float* out,
                 size_t out_stride) {
  for (size_t t = 0; t < tokens; ++t) {
    float* row = out + rows[t] * out_stride;
    for (size_t i = 0; i < kPanelRows; i += kLanes) {
      store(row + i, multiply_add(load<Floats>(sums + t * kPanelRows + i), splat(factors[t]), load<Floats>(row + i)));
    }
  }
}

void normalise(const float* in, const float* weights, float epsilon, size_t count, float* out) {
  Floats squares{};
  for (size_t i = 0; i < count; i += kLanes) {
    const Floats x = load_up_to(in + i, count - i, 0);
    squares = multiply_add(x, x, squares);
  }
  const float scale = 1 / __builtin_sqrtf(sum_of_lanes(squares) / static_cast<float>(count) + epsilon);
  for (size_t i = 0; i < count; i += kLanes) {
    store_up_to(out + i, count - i, load_up_to(in + i, count - i, 0) * scale * load_up_to(weights + i, count - i, 0));
  }
}

float exponentiate(float* values, size_t count) { return exponentiate_from(peak_of(values, count), values, count); }

void narrow(ops::KvType type, const float* values, size_t count, std::byte* out) {
  for (size_t i = 0; i < count; i += kLanes) {
    const auto x = load<Floats>(values + i);
    if (type == ops::KvType::F32) {
      store(out + 4 * i, x);
    } else if (type == ops::KvType::BF16) {
      store_words(out + 2 * i, (Bits(x) + 0x7FFF + (Bits(x) >> 16 & 1)) >> 16);
    } else {
      // An infinity would turn the zero weight of a masked key into NaN.
      constexpr float kLargestHalf = 65504;
      store_halves(out + 2 * i, smaller_of(splat(kLargestHalf), larger_of(splat(-kLargestHalf), x)));
    }
  }
}

}  // namespace tandem::cpu::TANDEM_ISA
