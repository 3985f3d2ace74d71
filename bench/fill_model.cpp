// Gives a hollow GGUF random weights, on a machine that has no Python packages to write one with.

#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "weights/formats/gguf.h"
#include "weights/formats/gguf_writer.h"
#include "weights/quant/random.h"

namespace tandem {
namespace {

/// A prime, so that no two rows of a matrix are alike.
constexpr size_t kDistinctBlocks = 4093;

void write_weights(const formats::Tensor& tensor, std::mt19937& random, const formats::ByteSink& sink) {
  const bool is_rate = tensor.name.ends_with("ssm_a");
  if (is_rate || tensor.name.ends_with("norm.weight")) {
    const std::vector<float> values(tensor.elements(), is_rate ? -0.1F : 1.0F);
    return sink(std::as_bytes(std::span(values)));
  }
  const std::vector<std::byte> pool =
      quant::random_weights(random, tensor.type, kDistinctBlocks * quant::info(tensor.type).block_weights,
                            1 / std::sqrt(static_cast<float>(tensor.dims[0])));
  for (uint64_t done = 0; done < tensor.bytes(); done += pool.size())
    sink(std::span(pool).first(std::min(pool.size(), tensor.bytes() - done)));
}

void fill(const char* hollow_path, const char* path) {
  const formats::Gguf hollow = formats::Gguf::open(hollow_path);
  std::mt19937 random(1);
  std::vector<formats::TensorToWrite> tensors;
  for (const formats::Tensor& tensor : hollow.tensors()) {
    tensors.push_back({tensor.name, tensor.type, tensor.dims,
                       [&](const formats::ByteSink& sink) { write_weights(tensor, random, sink); }});
  }
  formats::write_gguf(path, hollow.metadata(), tensors);
}

}  // namespace
}  // namespace tandem

int main(int argc, char** argv) {
  try {
    if (argc != 3) tandem::fail("usage: fill_model HOLLOW.gguf OUT.gguf");
    tandem::fill(argv[1], argv[2]);
    return 0;
  } catch (const tandem::Error& error) {
    tandem::log::error("{}", error.what());
    return 1;
  }
}
