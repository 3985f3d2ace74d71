#pragma once

#include <cstdint>
#include <string_view>

namespace tandem::http {

bool is_socket_path(std::string_view host);

/// Whether `host` is worth looking up. A mistyped address is not: resolvers read "0" or "127.1" in surprising ways.
bool looks_like_host_name(std::string_view host);

/// Throws the Error for an errno value, with the flag to change.
[[noreturn]] void fail_to_listen(std::string_view host, uint16_t port, int error);

}  // namespace tandem::http
