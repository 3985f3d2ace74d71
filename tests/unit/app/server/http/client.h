#pragma once

#include <array>
#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/os/file.h"

namespace tandem::test {

struct Reply {
  int status = 0;
  std::string head;
  std::string body;
};

/// A raw socket to a server on this machine. A read that would hang throws instead.
class Client {
 public:
  enum class Ending { Closed, Reset };

  /// Not yet connected.
  Client() : Client(Family{AF_INET}) {}
  explicit Client(uint16_t port, int family = AF_INET) : Client(Family{family}) { connect_to(port); }
  explicit Client(const std::string& path) : Client(Family{AF_UNIX}) { connect_to(unix_address(path)); }

  static sockaddr_un unix_address(const std::string& path) {
    sockaddr_un address{.sun_family = AF_UNIX};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    return address;
  }

  void connect_to(uint16_t port) {
    if (family_ == AF_INET6) {
      return connect_to(sockaddr_in6{.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = in6addr_loopback});
    }
    connect_to(sockaddr_in{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}});
  }

  void send(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (count < 0) throw std::runtime_error(std::string("send: ") + std::strerror(errno));
      bytes.remove_prefix(static_cast<size_t>(count));
    }
  }

  void end_output() { shutdown(socket_.get(), SHUT_WR); }

  Reply ask(std::string_view request) {
    send(request);
    return reply();
  }

  Reply head() {
    Reply out{.head = through("\r\n\r\n")};
    if (!out.head.starts_with("HTTP/1.1 ")) throw std::runtime_error("not a response: " + out.head);
    out.status = std::stoi(out.head.substr(9));
    return out;
  }

  Reply reply() {
    constexpr std::string_view kLength = "\r\nContent-Length: ";
    Reply out = head();
    if (const size_t at = out.head.find(kLength); at != std::string::npos) {
      out.body = take(std::stoul(out.head.substr(at + kLength.size())));
    } else if (out.head.find("\r\nTransfer-Encoding: chunked") != std::string::npos) {
      for (std::string piece = chunk(); !piece.empty(); piece = chunk()) out.body += piece;
    }
    return out;
  }

  /// Empty for the last one.
  std::string chunk() {
    std::string bytes = take(std::stoul(through("\r\n"), nullptr, 16));
    if (take(2) != "\r\n") throw std::runtime_error("a chunk has the wrong length");
    return bytes;
  }

  /// All until the server closes.
  std::string rest() {
    while (fill()) continue;
    return take(input_.size());
  }

  Ending ending() const { return ending_; }

 private:
  struct Family {
    int value;
  };

  explicit Client(Family family) : family_(family.value), socket_(socket(family_, SOCK_STREAM, 0)) {
    const timeval patience{.tv_sec = 20};
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  }

  template <class Address>
  void connect_to(const Address& address) {
    if (connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
      throw std::runtime_error(std::string("connect: ") + std::strerror(errno));
    }
  }

  bool fill() {
    std::array<char, 65536> buffer;
    const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (count < 0 && errno != ECONNRESET) throw std::runtime_error(std::string("recv: ") + std::strerror(errno));
    if (count < 0) ending_ = Ending::Reset;
    if (count > 0) input_.append(buffer.data(), static_cast<size_t>(count));
    return count > 0;
  }

  void need_more() {
    if (!fill()) throw std::runtime_error("closed early, after: " + input_.substr(0, 200));
  }

  std::string take(size_t count) {
    while (input_.size() < count) need_more();
    std::string bytes = input_.substr(0, count);
    input_.erase(0, count);
    return bytes;
  }

  std::string through(std::string_view end) {
    while (input_.find(end) == std::string::npos) need_more();
    return take(input_.find(end) + end.size());
  }

  int family_;
  Descriptor socket_;
  std::string input_;
  Ending ending_ = Ending::Closed;
};

}  // namespace tandem::test
