#pragma once

#include <cstdint>
#include <string_view>
#include <system_error>

namespace tandem::http {

bool is_socket_path(std::string_view host);

/// Whether `host` is worth looking up. A mistyped address is not: resolvers read "0" or "127.1" in surprising ways.
bool looks_like_host_name(std::string_view host);

/// Throws an Error that explains why the address cannot be used, and names the flag to change.
[[noreturn]] void fail_to_listen(std::string_view host, uint16_t port, std::error_code error);

}  // namespace tandem::http
