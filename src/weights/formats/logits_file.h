#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "base/os/file.h"
#include "base/os/output_file.h"
#include "base/token.h"

/// The log-probabilities of a perplexity run, in llama-perplexity's format, so that either program reads the other's.
/// They are kept in 16 bits, down to 16 below the best, for the second half of each chunk but its last token.
namespace tandem::formats {

struct LogitsShape {
  size_t chunk_size = 0;
  size_t vocabulary = 0;
  size_t chunks = 0;
};

/// Writes the file one position at a time. It appears only after commit().
class LogitsWriter {
 public:
  LogitsWriter(const std::filesystem::path& path, LogitsShape shape, std::span<const Token> tokens);

  /// Appends the next position. `log_sum` is what to subtract from a logit to get a log-probability.
  void add(std::span<const float> logits, double log_sum);
  void commit() { file_.commit(); }

 private:
  OutputFile file_;
};

/// Reads the file one position at a time.
class LogitsReader {
 public:
  explicit LogitsReader(const std::filesystem::path& path);

  const LogitsShape& shape() const { return shape_; }
  const std::vector<Token>& tokens() const { return tokens_; }

  /// The next position's log-probabilities.
  std::vector<float> next();

 private:
  InputFile file_;
  LogitsShape shape_;
  std::vector<Token> tokens_;
  uint64_t offset_ = 0;
};

}  // namespace tandem::formats
