#include "model/reader.h"

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

namespace tandem::model {
namespace {

/// Writers differ on whether a last dimension of one is listed.
std::vector<uint64_t> squeezed(std::vector<uint64_t> dims) {
  while (dims.size() > 1 && dims.back() == 1) dims.pop_back();
  return dims;
}

}  // namespace

Reader::Reader(const formats::Gguf& gguf, std::string_view architecture) : gguf_(gguf), architecture_(architecture) {}

std::string Reader::key(std::string_view name) const { return fmt::format("{}.{}", architecture_, name); }

std::optional<size_t> Reader::find_count(std::string_view name, size_t min, size_t max) const {
  const auto value = metadata().integer(key(name), static_cast<int64_t>(min), static_cast<int64_t>(max));
  return value ? std::optional(static_cast<size_t>(*value)) : std::nullopt;
}

size_t Reader::count(std::string_view name, size_t max) const {
  const std::optional<size_t> value = find_count(name, 1, max);
  if (!value) reject(name, "is missing");
  return *value;
}

std::optional<double> Reader::find_real(std::string_view name, double min, double max) const {
  return metadata().real(key(name), min, max);
}

void Reader::reject(std::string_view name, std::string_view problem) const { metadata().reject(key(name), problem); }

std::string Reader::advice() const {
  const auto& overridden = metadata().overridden_keys();
  if (overridden.empty()) return "download or convert the model again";
  return fmt::format("check that --override-kv ({}) suits this model's tensors", fmt::join(overridden, ", "));
}

const formats::Tensor& Reader::require(const std::string& tensor) const {
  if (const formats::Tensor* found = gguf_.find(tensor)) return *found;
  if (gguf_.tensors().empty()) {
    fail("{} holds a vocabulary and no weights; use it with `tandem tokenize`, or name a whole model",
         gguf_.path().string());
  }
  fail("{}: tensor {} is missing; {}", gguf_.path().string(), tensor, advice());
}

const formats::Tensor& Reader::bind(const std::string& tensor, std::vector<uint64_t> dims) {
  const formats::Tensor& found = require(tensor);
  dims = squeezed(std::move(dims));
  if (squeezed(found.dims) != dims) {
    fail("{}: tensor {} has shape {}, but the model's metadata calls for {}; {}", found.file->path().string(), tensor,
         formats::format_dims(found.dims), formats::format_dims(dims), advice());
  }
  bound_.insert(tensor);
  return found;
}

std::vector<float> Reader::vector(const std::string& tensor, size_t size) { return bind(tensor, {size}).read_floats(); }

ops::Matrix Reader::matrix(const std::string& tensor, size_t columns, size_t rows, size_t experts) {
  return {.tensor = bind(tensor, {columns, rows, experts}), .rows = rows, .columns = columns, .experts = experts};
}

Projection Reader::projection(const std::string& stem, size_t columns, size_t rows) {
  Projection result{matrix(stem + ".weight", columns, rows)};
  if (has(stem + ".bias")) result.bias = vector(stem + ".bias", rows);
  return result;
}

ops::RmsNorm Reader::norm(const std::string& stem, size_t size) {
  const auto epsilon = find_real("attention.layer_norm_rms_epsilon", 0, 1);
  if (!epsilon) reject("attention.layer_norm_rms_epsilon", "is missing");
  return {vector(stem + ".weight", size), static_cast<float>(*epsilon), stem + ".weight"};
}

void Reader::ignore_tensors(std::string_view prefix) {
  for (const formats::Tensor& tensor : gguf_.tensors()) {
    if (tensor.name.starts_with(prefix)) bound_.insert(tensor.name);
  }
}

void Reader::warn_of_unused_tensors() const {
  for (const formats::Tensor& tensor : gguf_.tensors()) {
    if (bound_.contains(tensor.name)) continue;
    log::warn("{}: {} tensor(s), such as {}, have no place in a {} model and are left out", gguf_.path().string(),
              gguf_.tensors().size() - bound_.size(), quote(tensor.name), architecture_);
    return;
  }
}

}  // namespace tandem::model
