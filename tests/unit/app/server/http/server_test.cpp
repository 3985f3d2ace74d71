#include <list>
#include <optional>

#include "app/server/http/listen_errors.h"
#include "client.h"
#include "support/errors.h"
#include "support/temp_dir.h"
#include "test_server.h"

namespace tandem::test {
namespace {

using http::ServerOptions;
using testing::HasSubstr;

std::string error_listening(const std::string& host, uint16_t port = 0) {
  return error_of([&] { const TestServer site(ServerOptions{host, port}); });
}

TEST(Server, ListensOnLoopbackByDefault) {
  const TestServer site;
  EXPECT_EQ(site.server.address(), fmt::format("http://127.0.0.1:{}", site.port()));
  EXPECT_TRUE(site.server.is_loopback());
  EXPECT_THAT(error_listening("127.0.0.1", site.port()), mentions("in use", "--port", std::to_string(site.port())));
}

TEST(Server, ListensOnIpv6) {
  const Descriptor probe(socket(AF_INET6, SOCK_STREAM, 0));
  const sockaddr_in6 loopback{.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
  if (bind(probe.get(), reinterpret_cast<const sockaddr*>(&loopback), sizeof loopback) != 0) GTEST_SKIP() << "no IPv6";
  for (const char* host : {"::1", "[::1]"}) {
    const TestServer site(ServerOptions{host});
    EXPECT_EQ(site.server.address(), fmt::format("http://[::1]:{}", site.port()));
    EXPECT_TRUE(site.server.is_loopback());
    EXPECT_EQ(Client(site.port(), AF_INET6).ask(get("/six")).body, "/six");
  }
  const TestServer site(ServerOptions{"localhost"});
  EXPECT_EQ(Client(site.port(), AF_INET6).ask(get("/six")).body, "/six");
}

TEST(Server, RestartsOnTheSamePort) {
  std::optional<TestServer> site(std::in_place);
  const uint16_t port = site->port();
  {
    Client client(port);
    client.send("GET / HTTP/1.0\r\n\r\n");
    client.rest();
  }
  site.emplace(ServerOptions{"localhost", port});
  EXPECT_EQ(Client(port).ask(get("/again")).body, "/again");
}

TEST(Server, ListensOnAUnixSocketAndReplacesOnlyAStaleOne) {
  const TempDir folder;
  const std::string path = folder / "a.sock";
  {
    const Descriptor stale(socket(AF_UNIX, SOCK_STREAM, 0));
    const sockaddr_un address = Client::unix_address(path);
    ASSERT_EQ(bind(stale.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  }
  TestServer site(ServerOptions{path, 8080});
  EXPECT_EQ(site.server.address(), "unix://" + path);
  EXPECT_EQ(site.port(), 0);
  EXPECT_TRUE(site.server.is_loopback());
  EXPECT_THAT(error_listening(path), mentions("--host", "another program"));
  EXPECT_EQ(Client(path).ask(get("/local")).body, "/local");

  site.server.drain({});
  EXPECT_FALSE(std::filesystem::exists(path));
  EXPECT_THAT(error_listening(folder.write("file.sock", "data")), HasSubstr("not a socket"));
  EXPECT_EQ(read_file(folder / "file.sock", 10), "data");
  EXPECT_THAT(error_listening(folder / "missing/a.sock"), HasSubstr("folder does not exist"));
  EXPECT_THAT(error_listening(folder / (std::string(200, 'a') + ".sock")), HasSubstr("too long"));
}

TEST(Server, ExplainsAnAddressItCannotUse) {
  for (const char* host : {"", "two words", "127.0.0.256", "127.1", "localhost:8080", "http://localhost"}) {
    EXPECT_THAT(error_listening(host), mentions("--host", "is not an address")) << host;
  }
  EXPECT_THAT(error_of([] { http::fail_to_listen("name", 80, make_error_code(std::errc::permission_denied)); }),
              mentions("--port 80", "privileges"));
  EXPECT_THAT(error_of([] { http::fail_to_listen("name", 80, make_error_code(std::errc::address_not_available)); }),
              mentions("--host 'name'", "no such address"));
}

TEST(Drain, LetsRunningHandlersFinish) {
  const TempDir folder;
  const std::string path = folder / "a.sock";
  TestServer site(ServerOptions{path});
  Client idle(path);
  Client uploading(path);
  Client waiter(path);
  Client streamer(path);
  EXPECT_EQ(idle.ask(get("/")).status, 200);
  EXPECT_EQ(uploading.ask(post_head("/echo", 5, "Expect: 100-continue\r\n")).status, 100);
  waiter.send(get("/wait") + get("/never"));
  streamer.send(get("/stream"));
  ASSERT_TRUE(site.has_waiting(2));

  const std::jthread drainer([&] { site.server.drain(std::chrono::milliseconds::max()); });
  EXPECT_EQ(idle.rest(), "");
  EXPECT_EQ(uploading.reply().status, 503);
  EXPECT_THROW(Client{path}, std::runtime_error);
  site.released = true;
  EXPECT_EQ(waiter.reply().body, "released");
  EXPECT_EQ(waiter.rest(), "");
  EXPECT_EQ(streamer.reply().body, "onetwo");
  EXPECT_EQ(site.lost, 0);
}

TEST(Drain, CutsOffHandlersAfterTheGrace) {
  TestServer site;
  Client waiter(site.port());
  Client streamer(site.port());
  Client not_reading(site.port());
  waiter.send(get("/wait"));
  streamer.send(get("/stream"));
  not_reading.send(get("/endless"));
  ASSERT_TRUE(site.has_waiting(3));

  site.server.drain(std::chrono::milliseconds(20));
  EXPECT_EQ(site.lost, 3);
  EXPECT_EQ(waiter.reply().status, 503);
  EXPECT_EQ(streamer.head().status, 200);
  EXPECT_EQ(streamer.rest(), "3\r\none\r\n");
}

TEST(Drain, TheDestructorWaitsForAHandlerWhoseClientLeft) {
  std::atomic<bool> started = false;
  std::atomic<bool> finished = false;
  {
    const http::Server server({}, [&](http::Exchange& exchange) {
      started = true;
      eventually([&] { return exchange.client_gone(); });
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      finished = true;
    });
    Client client(server.port());
    client.send(get("/"));
    ASSERT_TRUE(eventually([&] { return started.load(); }));
  }
  EXPECT_TRUE(finished);
}

}  // namespace
}  // namespace tandem::test
