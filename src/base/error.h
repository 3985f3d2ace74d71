#pragma once

#include <stdexcept>
#include <utility>

#include <fmt/format.h>

namespace tandem {

/// A failure caused by input or by the operating system, not by a bug. The message names the file or flag, the cause
/// and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A command line that cannot be understood.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// Throws a `Kind` with a formatted message.
template <class Kind = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Kind(fmt::format(format, std::forward<Args>(args)...));
}

/// The failing branch of TANDEM_CHECK.
[[noreturn]] void broken_invariant(const char* condition, const char* file, int line);

}  // namespace tandem

/// Asserts an invariant in every build type, by throwing std::logic_error. For bugs only: bad input gets an Error.
#define TANDEM_CHECK(condition) ((condition) ? void() : ::tandem::broken_invariant(#condition, __FILE__, __LINE__))
