#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "model/spec.h"
#include "weights/formats/gguf.h"

namespace tandem::model {

/// Reads one architecture's keys and binds its tensors, checking ranges and shapes.
class Reader {
 public:
  Reader(const formats::Gguf& gguf, std::string_view architecture);

  const formats::Metadata& metadata() const { return gguf_.metadata(); }

  /// "block_count" becomes "qwen3.block_count". The getters below take the short form.
  std::string key(std::string_view name) const;
  std::optional<size_t> find_count(std::string_view name, size_t min, size_t max) const;
  /// From 1 to `max`. A missing key is an Error.
  size_t count(std::string_view name, size_t max) const;
  std::optional<double> find_real(std::string_view name, double min, double max) const;
  [[noreturn]] void reject(std::string_view name, std::string_view problem) const;

  bool has(const std::string& tensor) const { return gguf_.find(tensor) != nullptr; }
  /// The size of a tensor's outermost dimension.
  size_t outer_size(const std::string& tensor) const;
  std::vector<float> vector(const std::string& tensor, size_t size);
  ops::Matrix matrix(const std::string& tensor, size_t columns, size_t rows, size_t experts = 1);
  /// STEM.weight, and STEM.bias if the file has it.
  Projection projection(const std::string& stem, size_t columns, size_t rows);

  /// Tensors whose names begin so are left out without a warning.
  void pass_over(std::string_view prefix);
  void warn_of_unused_tensors() const;

 private:
  const formats::Tensor& require(const std::string& tensor) const;
  const formats::Tensor& bind(const std::string& tensor, std::vector<uint64_t> dims);
  std::string advice() const;

  const formats::Gguf& gguf_;
  std::string architecture_;
  std::set<std::string> bound_;
};

}  // namespace tandem::model
