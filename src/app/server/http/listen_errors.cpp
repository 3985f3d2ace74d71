#include "app/server/http/listen_errors.h"

#include <string>

#include "base/error.h"
#include "base/text.h"

namespace tandem::http {
namespace {

using std::errc;

std::string_view socket_path_advice(errc error) {
  switch (error) {
    case errc::address_in_use: return "another program is listening there; stop it or choose another --host";
    case errc::file_exists: return "a file that is not a socket has that name; remove it or choose another --host";
    case errc::no_such_file_or_directory:
    case errc::not_a_directory: return "its folder does not exist; make it or choose another --host";
    case errc::filename_too_long: return "the path is too long for a socket; choose a shorter --host";
    case errc::permission_denied:
    case errc::read_only_file_system:
      return "its folder is not writable; check the permissions or choose another --host";
    default: return {};
  }
}

std::string_view address_advice(errc error, uint16_t port) {
  switch (error) {
    case errc::address_in_use: return "the port is in use; stop the program that has it or choose another --port";
    case errc::address_not_available:
      return "this machine has no such address; give --host one of its own, 127.0.0.1, or 0.0.0.0 for all of them";
    case errc::address_family_not_supported:
      return "this machine has no IPv6; give --host an IPv4 address such as 127.0.0.1";
    case errc::permission_denied:
    case errc::operation_not_permitted:
      return port < 1024 ? "ports below 1024 need privileges; choose a higher --port, such as 8080" : "";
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

void fail_to_listen(std::string_view host, uint16_t port, std::error_code error) {
  const auto cause = static_cast<errc>(error.default_error_condition().value());
  const bool local = is_socket_path(host);
  std::string advice(local ? socket_path_advice(cause) : address_advice(cause, port));
  if (advice.empty()) {
    const bool lacks_files = cause == errc::too_many_files_open || cause == errc::too_many_files_open_in_system;
    advice = error.message() +
             (lacks_files ? "; raise the limit on open files (ulimit -n)" : "; try another --host or --port");
  }
  fail("cannot listen on --host {}{}: {}", quote(host), local ? "" : fmt::format(" --port {}", port), advice);
}

}  // namespace tandem::http
