#pragma once

#include <string_view>

/// A library of its own, so that a new commit compiles one file.
namespace tandem::version {

std::string_view number();
/// "unknown" outside a git checkout.
std::string_view commit();

}  // namespace tandem::version
