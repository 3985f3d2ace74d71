#pragma once

#include <string>

#include <gmock/gmock.h>

#include "base/error.h"

namespace tandem::test {

/// The message of the Error that `action` throws, or an empty string if it throws none.
template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

/// Matches a string that holds every one of `parts`.
template <class... Parts>
auto mentions(const Parts&... parts) {
  return ::testing::AllOf(::testing::HasSubstr(parts)...);
}

}  // namespace tandem::test
