#pragma once

#include <stdexcept>
#include <utility>

#include <fmt/core.h>

namespace tandem {

/// Bad input or a refusal by the system. The message names the file or flag, the cause and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A command line that cannot be understood.
class UsageError : public Error {
 public:
  using Error::Error;
};

template <class Kind = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Kind(fmt::format(format, std::forward<Args>(args)...));
}

[[noreturn]] void broken_invariant(const char* condition, const char* file, int line);

}  // namespace tandem

/// For our own bugs, never for input. Throws std::logic_error, in every build type.
#define TANDEM_CHECK(condition) ((condition) ? void() : ::tandem::broken_invariant(#condition, __FILE__, __LINE__))
