#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "support/temp_dir.h"
#include "weights/formats/gguf.h"

namespace tandem::convert {

/// Generates a checkpoint of two layers, width 32, and four heads and two KV heads of size 8, for a test to alter and
/// convert. Its feed-forward width, 40, is no multiple of Q8_0's block.
class TinyCheckpoint : public testing::Test {
 protected:
  struct Source {
    std::vector<uint64_t> shape;  ///< Outermost first.
    std::vector<float> values;
  };

  TinyCheckpoint() { make("llama"); }

  /// Starts again, with the files and tensors that transformers would save for `model_type`.
  void make(const std::string& model_type);

  /// Its values are multiples of 1/64 that every 16-bit type holds exactly.
  void add(const std::string& name, const std::vector<uint64_t>& shape);
  void add_to_layers(const std::string& name, const std::vector<uint64_t>& shape);

  /// Merges `changes`, in JSON, into one of the files, in which null removes a key.
  void patch(const std::string& file, const std::string& changes);
  void configure(const std::string& changes) { patch("config.json", changes); }

  void write();
  formats::Gguf convert(std::optional<quant::Type> type = std::nullopt);
  std::string error(std::optional<quant::Type> type = std::nullopt);

  test::TempDir dir;
  std::map<std::string, std::string> files;
  std::map<std::string, Source> tensors;
  quant::Type stored = quant::Type::F16;

 private:
  unsigned seed_ = 0;
};

const formats::Tensor& tensor_of(const formats::Gguf& gguf, const std::string& name);
std::optional<int64_t> integer_of(const formats::Gguf& gguf, const std::string& key);
double real_of(const formats::Gguf& gguf, const std::string& key);

}  // namespace tandem::convert
