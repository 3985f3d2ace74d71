#include "weights/formats/logits_file.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/sizes.h"

namespace tandem::formats {
namespace {

constexpr float kRange = 16;
constexpr float kLargestCode = 65535;

struct Header {
  std::array<char, 8> magic{'_', 'l', 'o', 'g', 'i', 't', 's', '_'};
  uint32_t chunk_size = 0;
  uint32_t vocabulary = 0;
  uint32_t chunks = 0;
};

/// log-probability = least + step * code
struct Scale {
  float step;
  float least;
};

size_t codes_in_row(size_t vocabulary) { return round_up(vocabulary, 2); }

uint64_t file_size(const LogitsShape& shape) {
  const uint64_t rows = shape.chunk_size - 1 - shape.chunk_size / 2;
  const uint64_t row_bytes = sizeof(Scale) + codes_in_row(shape.vocabulary) * sizeof(uint16_t);
  const uint64_t chunk_bytes = shape.chunk_size * sizeof(Token) + rows * row_bytes;
  return sizeof(Header) + std::min(checked_multiply(shape.chunks, chunk_bytes).value_or(UINT64_MAX), UINT64_MAX / 2);
}

}  // namespace

LogitsWriter::LogitsWriter(const std::filesystem::path& path, LogitsShape shape, std::span<const Token> tokens)
    : file_(path) {
  file_.require_space(file_size(shape));
  const Header header{.chunk_size = static_cast<uint32_t>(shape.chunk_size),
                      .vocabulary = static_cast<uint32_t>(shape.vocabulary),
                      .chunks = static_cast<uint32_t>(shape.chunks)};
  file_.append(std::as_bytes(std::span(&header, 1)));
  file_.append(std::as_bytes(tokens.first(shape.chunks * shape.chunk_size)));
}

void LogitsWriter::add(std::span<const float> logits, double log_sum) {
  const auto [lowest, highest] = std::ranges::minmax(logits);
  const float floor = std::max(lowest, highest - kRange);
  const Scale scale{(highest - floor) / kLargestCode, static_cast<float>(floor - log_sum)};
  std::vector<uint16_t> codes(codes_in_row(logits.size()));
  for (size_t i = 0; i < logits.size(); ++i) {
    if (logits[i] > floor)
      codes[i] = static_cast<uint16_t>(std::lround(std::min(kLargestCode, (logits[i] - floor) / scale.step)));
  }
  file_.append(std::as_bytes(std::span(&scale, 1)));
  file_.append(std::as_bytes(std::span(codes)));
}

LogitsReader::LogitsReader(const std::filesystem::path& path) : file_(path) {
  Header header{.magic = {}};
  if (file_.size() >= sizeof header) file_.read(0, std::as_writable_bytes(std::span(&header, 1)));
  if (header.magic != Header().magic || header.chunk_size < 3 || header.chunks == 0 ||
      std::max(header.chunk_size, header.vocabulary) > INT32_MAX) {
    fail("{} holds no saved log-probabilities; write it with --kl-divergence-base and without --kl-divergence",
         path.string());
  }
  shape_ = {header.chunk_size, header.vocabulary, header.chunks};
  if (file_.size() < file_size(shape_)) {
    fail("{} is truncated: it has {} of {} bytes; write it again", path.string(), file_.size(), file_size(shape_));
  }
  tokens_.resize(shape_.chunks * shape_.chunk_size);
  file_.read(sizeof header, std::as_writable_bytes(std::span(tokens_)));
  offset_ = sizeof header + tokens_.size() * sizeof(Token);
  if (std::ranges::any_of(tokens_, [&](Token token) { return static_cast<size_t>(token) >= shape_.vocabulary; })) {
    fail("{} is damaged: a token lies outside its vocabulary; write it again", path.string());
  }
}

std::vector<float> LogitsReader::next() {
  Scale scale{};
  std::vector<uint16_t> codes(codes_in_row(shape_.vocabulary));
  for (const std::span<std::byte> part :
       {std::as_writable_bytes(std::span(&scale, 1)), std::as_writable_bytes(std::span(codes))}) {
    file_.read(offset_, part);
    offset_ += part.size();
  }
  if (!(std::abs(scale.step) < 1 && std::abs(scale.least) < 1e6F)) {
    fail("{} is damaged near byte {}; write it again", file_.path().string(), offset_);
  }
  std::vector<float> logprobs(shape_.vocabulary);
  for (size_t i = 0; i < logprobs.size(); ++i) logprobs[i] = scale.least + scale.step * static_cast<float>(codes[i]);
  return logprobs;
}

}  // namespace tandem::formats
