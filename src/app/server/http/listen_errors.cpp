#include "app/server/http/listen_errors.h"

#include <cerrno>
#include <string>
#include <system_error>

#include "base/error.h"
#include "base/text.h"

namespace tandem::http {
namespace {

std::string_view socket_path_advice(int error) {
  switch (error) {
    case EADDRINUSE: return "another program is listening there; stop it or choose another --host";
    case EEXIST: return "a file that is not a socket has that name; remove it or choose another --host";
    case ENOENT:
    case ENOTDIR: return "its folder does not exist; make it or choose another --host";
    case ENAMETOOLONG: return "the path is too long for a socket; choose a shorter --host";
    case EACCES:
    case EROFS: return "its folder is not writable; check the permissions or choose another --host";
    default: return {};
  }
}

std::string_view address_advice(int error, uint16_t port) {
  switch (error) {
    case EADDRINUSE: return "the port is in use; stop the program that has it or choose another --port";
    case EADDRNOTAVAIL:
      return "this machine has no such address; give --host one of its own, 127.0.0.1, or 0.0.0.0 for all of them";
    case EAFNOSUPPORT: return "this machine has no IPv6; give --host an IPv4 address such as 127.0.0.1";
    case EACCES:
    case EPERM: return port < 1024 ? "ports below 1024 need privileges; choose a higher --port, such as 8080" : "";
    default: return {};
  }
}

}  // namespace

bool is_socket_path(std::string_view host) { return host.ends_with(".sock"); }

bool looks_like_host_name(std::string_view host) {
  const std::string name = to_lower(host);
  return name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_") == std::string::npos &&
         name.find_first_not_of("0123456789.") != std::string::npos;
}

void fail_to_listen(std::string_view host, uint16_t port, int error) {
  const bool local = is_socket_path(host);
  std::string advice(local ? socket_path_advice(error) : address_advice(error, port));
  if (advice.empty()) {
    advice = std::generic_category().message(error);
    advice += error == EMFILE || error == ENFILE ? "; raise the limit on open files (ulimit -n)"
                                                 : "; try another --host or --port";
  }
  fail("cannot listen on --host {}{}: {}", quote(host), local ? "" : fmt::format(" --port {}", port), advice);
}

}  // namespace tandem::http
