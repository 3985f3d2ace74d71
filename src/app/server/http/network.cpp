#include "app/server/http/network.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <list>
#include <thread>
#include <utility>

#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "app/server/http/listen_errors.h"
#include "base/error.h"
#include "base/log.h"
#include "base/os/paths.h"
#include "base/os/platform.h"
#include "base/sizes.h"
#include "base/text.h"

namespace tandem::http {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using boost::system::system_error;
using std::chrono::milliseconds;
using Local = asio::local::stream_protocol;
using Socket = asio::generic::stream_protocol::socket;
using Acceptor = asio::basic_socket_acceptor<asio::generic::stream_protocol>;

/// Ignores the failure of setting an option or shutting down: the socket is already dead, or has no such option.
template <class Action>
void attempt(const Action& action) {
  try {
    action();
  } catch (const system_error&) {
    return;
  }
}

bool is_loopback(const asio::ip::address& address) {
  if (address.is_v6() && address.to_v6().is_v4_mapped()) {
    return asio::ip::make_address_v4(asio::ip::v4_mapped, address.to_v6()).is_loopback();
  }
  return address.is_loopback();
}

bool has_local_peer(const Socket& socket) {
  error_code error;
  const Socket::endpoint_type peer = socket.remote_endpoint(error);
  if (error) return false;
  if (peer.protocol().family() == Local().family()) return true;
  tcp::endpoint address;
  std::memcpy(address.data(), peer.data(), std::min(peer.size(), address.capacity()));
  return is_loopback(address.address());
}

class SocketLink final : public Link, public std::enable_shared_from_this<SocketLink> {
 public:
  explicit SocketLink(Socket socket)
      : socket_(std::move(socket)), deadline_(socket_.get_executor()), write_deadline_(socket_.get_executor()) {
    attempt([this] { socket_.set_option(tcp::no_delay(true)); });
  }

  bool is_local() const override { return has_local_peer(socket_); }

  void start(std::weak_ptr<LinkEvents> events, milliseconds write_time) override {
    events_ = std::move(events);
    write_time_ = write_time;
    read();
  }

  void send(std::string bytes) override {
    if (sending()) {
      queued_ += bytes;
    } else if (!bytes.empty()) {
      output_ = std::move(bytes);
      write();
    }
  }

  bool sending() const override { return !output_.empty(); }
  void set_deadline(milliseconds from_now) override { arm(deadline_, from_now, &LinkEvents::on_deadline); }
  void clear_deadline() override { disarm(deadline_); }
  void end_output() override {
    attempt([this] { socket_.shutdown(Socket::shutdown_send); });
  }
  void reset_on_close() override {
    attempt([this] { socket_.set_option(Socket::linger(true, 0)); });
  }

  void close() override {
    events_.reset();
    disarm(deadline_);
    disarm(write_deadline_);
    attempt([this] { socket_.close(); });
  }

 private:
  /// Wraps a completion so that it is dropped after close(), and so that what it throws costs only this connection.
  template <class Action>
  auto completion(Action action) {
    return [self = shared_from_this(), action](auto... results) {
      const std::shared_ptr<LinkEvents> events = self->events_.lock();
      if (!events) return;
      try {
        action(*events, results...);
      } catch (const std::exception& error) {
        events->on_broken();
        log::error("dropped a connection: {}", error.what());
      }
    };
  }

  void arm(asio::steady_timer& timer, milliseconds from_now, void (LinkEvents::*event)()) {
    timer.expires_after(std::min(from_now, kLongestWait));
    timer.async_wait(completion([&timer, event](LinkEvents& events, error_code error) {
      // A wait that had already completed when the timer was moved reports no error.
      if (!error && timer.expiry() <= std::chrono::steady_clock::now()) (events.*event)();
    }));
  }

  static void disarm(asio::steady_timer& timer) { timer.expires_at(asio::steady_timer::time_point::max()); }

  void read() {
    socket_.async_read_some(asio::buffer(input_), completion([this](LinkEvents& events, error_code error, size_t size) {
                              if (error) return error == asio::error::eof ? events.on_end() : events.on_broken();
                              events.on_bytes({input_.data(), size});
                              if (socket_.is_open()) read();
                            }));
  }

  void write() {
    arm(write_deadline_, write_time_, &LinkEvents::on_broken);
    socket_.async_write_some(asio::buffer(output_) + written_,
                             completion([this](LinkEvents& events, error_code error, size_t size) {
                               error ? events.on_broken() : wrote(size, events);
                             }));
  }

  void wrote(size_t size, LinkEvents& events) {
    written_ += size;
    if (written_ == output_.size()) {
      std::exchange(queued_, {}).swap(output_);
      written_ = 0;
    }
    if (sending()) return write();
    disarm(write_deadline_);
    events.on_sent();
  }

  Socket socket_;
  asio::steady_timer deadline_;
  asio::steady_timer write_deadline_;
  std::weak_ptr<LinkEvents> events_;
  milliseconds write_time_{};
  std::array<char, 32 * kKiB> input_;
  std::string output_;
  size_t written_ = 0;
  std::string queued_;
};

asio::ip::address find_address(asio::io_context& context, std::string host) {
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  error_code error;
  asio::ip::address literal = asio::ip::make_address(host, error);
  if (!error) return literal;
  if (looks_like_host_name(host)) {
    const auto found = tcp::resolver(context).resolve(host, "0", error);
    for (const auto& entry : found) {
      if (entry.endpoint().address().is_v4()) return entry.endpoint().address();
    }
    if (!found.empty()) return found.begin()->endpoint().address();
  }
  fail(
      "--host {} is not an address or a known name; give one such as 127.0.0.1, with no port, or a path ending in "
      ".sock",
      quote(host));
}

}  // namespace

class Network::Impl {
 public:
  void bind(const std::string& host, uint16_t port) {
    if (is_socket_path(host)) return bind_path(host);
    // Clients differ on which loopback address "localhost" means, so it stands for both.
    const bool both = to_lower(host) == "localhost";
    const asio::ip::address address = find_address(context, both ? "127.0.0.1" : host);
    const uint16_t bound = bind_address({address, port});
    binding = {address.is_v6() ? fmt::format("http://[{}]:{}", address.to_string(), bound)
                               : fmt::format("http://{}:{}", address.to_string(), bound),
               bound, is_loopback(address)};
    try {
      if (both) bind_address({asio::ip::address_v6::loopback(), bound});
    } catch (const system_error& error) {
      if (port != 0 && error.code() == asio::error::address_in_use) throw;
    }
  }

  void start(std::function<void(std::shared_ptr<Link>)> on_accept) {
    on_accept_ = std::move(on_accept);
    for (Listener& listener : listeners_) accept(listener);
    thread = std::thread([this] {
      const auto keep_running = asio::make_work_guard(context);
      while (!context.stopped()) {
        try {
          context.run();
        } catch (const std::exception& error) {
          log::error("the HTTP server carries on after a failure: {}", error.what());
        }
      }
    });
  }

  void stop_accepting() {
    for (Listener& listener : listeners_) attempt([&] { listener.acceptor.close(); });
    if (!socket_path_.empty()) std::ignore = delete_file(std::exchange(socket_path_, {}));
  }

  asio::io_context context{1};
  std::thread thread;
  Binding binding;

 private:
  struct Listener {
    Acceptor acceptor;
    asio::steady_timer pause;
  };

  uint16_t bind_address(const tcp::endpoint& endpoint) {
    tcp::acceptor acceptor(context, endpoint.protocol());
    prepare_listener(static_cast<uintptr_t>(acceptor.native_handle()));
    if (endpoint.address().is_v6()) attempt([&] { acceptor.set_option(asio::ip::v6_only(false)); });
    acceptor.bind(endpoint);
    acceptor.listen();
    const uint16_t port = acceptor.local_endpoint().port();
    listeners_.push_back({std::move(acceptor), asio::steady_timer(context)});
    return port;
  }

  void bind_path(const std::string& path) {
    const Local::endpoint endpoint(path);
    if (is_socket_file(path)) {
      // A socket file that refuses connections was left by a server that died.
      error_code error;
      Local::socket(context).connect(endpoint, error);  // NOLINT(bugprone-unused-return-value)
      if (error == asio::error::connection_refused) std::ignore = delete_file(path);
    } else if (std::error_code ignored; std::filesystem::exists(std::filesystem::symlink_status(path, ignored))) {
      fail_to_listen(path, 0, make_error_code(std::errc::file_exists));
    }
    listeners_.push_back({Local::acceptor(context, endpoint), asio::steady_timer(context)});
    socket_path_ = path;
    binding = {"unix://" + path, 0, true};
  }

  void accept(Listener& listener) {
    if (!listener.acceptor.is_open()) return;
    listener.acceptor.async_accept([this, &listener](error_code error, Socket socket) {
      if (!listener.acceptor.is_open()) return;
      if (error) return accept_later(listener, error);
      accept(listener);
      on_accept_(std::make_shared<SocketLink>(std::move(socket)));
    });
  }

  /// With no descriptor to spare, the client stays in the backlog and trying again at once would spin.
  void accept_later(Listener& listener, error_code error) {
    listener.pause.expires_after(milliseconds(50));
    listener.pause.async_wait([this, &listener](error_code) { accept(listener); });
    const auto now = std::chrono::steady_clock::now();
    if (now < next_warning_) return;
    next_warning_ = now + std::chrono::minutes(1);
    log::warn("new connections have to wait: {}{}", error.message(),
              error == asio::error::no_descriptors ? "; raise the limit on open files (ulimit -n)" : "");
  }

  std::list<Listener> listeners_;
  std::string socket_path_;
  std::function<void(std::shared_ptr<Link>)> on_accept_;
  std::chrono::steady_clock::time_point next_warning_;
};

Network::Network(const std::string& host, uint16_t port) {
  try {
    impl_ = std::make_unique<Impl>();
    impl_->bind(host, port);
  } catch (const system_error& error) {
    fail_to_listen(host, port, error.code());
  }
}

Network::~Network() {
  stop();
  impl_->stop_accepting();
}

const Network::Binding& Network::binding() const { return impl_->binding; }
void Network::post(std::function<void()> task) { asio::post(impl_->context, std::move(task)); }
void Network::stop_accepting() { impl_->stop_accepting(); }

void Network::start(std::function<void(std::shared_ptr<Link>)> on_accept) {
  try {
    impl_->start(std::move(on_accept));
  } catch (const std::system_error& error) {
    fail("cannot start the HTTP server's thread: {}; raise the limit on processes (ulimit -u)", error.code().message());
  }
}

void Network::stop() {
  impl_->context.stop();
  if (impl_->thread.joinable()) impl_->thread.join();
}

}  // namespace tandem::http
