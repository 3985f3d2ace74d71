#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/sizes.h"
#include "base/text.h"

namespace tandem::jinja {

struct Rendered {
  std::string text;
  /// The bytes that came from strings in `data`, which must never be read as control tokens. The ranges are in order,
  /// and neither empty nor touching.
  std::vector<ByteRange> literal;
};

/// The template called raise_exception; what() is its message.
class Raised : public Error {
 public:
  using Error::Error;
};

/// The resource limits of one rendering. The defaults suit a conversation of 64 MiB in thousands of messages.
struct Limits {
  /// A step is one statement, expression or element, or 16 bytes of text read or written.
  uint64_t steps = 500'000'000;
  /// How deep statements, expressions, calls and containers may nest. The default needs under 2 MiB of stack.
  size_t depth = 1000;
  uint64_t output_bytes = 512 * kMiB;
  /// The total of what is allocated at any one time.
  uint64_t allocated_bytes = 2 * kGiB;
};

struct Syntax;

/// A chat template, which renders as it does in Jinja2 set up by transformers. Copies are cheap.
class Template {
 public:
  /// A syntax error is an Error that names the line.
  explicit Template(std::string_view source);

  /// `trusted` and `data` are objects of variables (null counts as empty), and `data` wins where both have a name.
  ///
  /// Whatever derives from a string or an object's key in `data` is reported in Rendered::literal, except for a value
  /// under the key "role" made only of ASCII letters and underscores, so that "<|" + role + "|>" is a control token.
  ///
  /// Throws Raised, or an Error that names the line. Any number of threads may render at once.
  Rendered render(const Json& trusted, const Json& data, Limits limits = {}) const;

 private:
  std::shared_ptr<const Syntax> syntax_;
};

}  // namespace tandem::jinja
