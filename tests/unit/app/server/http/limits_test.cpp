#include <list>

#include <pthread.h>
#include <sys/resource.h>

#include "client.h"
#include "support/errors.h"
#include "test_server.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TANDEM_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define TANDEM_SANITIZED
#endif
#endif

namespace tandem::test {
namespace {

using http::Limits;
using testing::HasSubstr;

constexpr std::chrono::milliseconds kShort(50);

/// The status of the answer to `request`, which must be the connection's last.
int refusal_of(const TestServer& site, std::string_view request) {
  Client client(site.port());
  const Reply reply = client.ask(request);
  EXPECT_THAT(reply.head, HasSubstr("Connection: close"));
  EXPECT_EQ(client.rest(), "");
  return reply.status;
}

bool serves(const TestServer& site, const std::string& request) {
  return eventually([&] { return Client(site.port()).ask(request).status == 200; });
}

TEST(Limits, AClientThatSendsAllBeforeReadingGetsIts413) {
  const TestServer site(Limits{.body_bytes = 100});
  const std::string huge(16 * kMiB, 'x');
  EXPECT_EQ(Client(site.port()).ask(post("/echo", std::string(100, 'x'))).status, 200);
  EXPECT_EQ(refusal_of(site, post("/echo", huge)), 413);
  EXPECT_EQ(refusal_of(site, fmt::format("{}{:x}\r\n{}", kChunkedHead, huge.size(), huge)), 413);
  EXPECT_EQ(refusal_of(site, post_head("/echo", 101, "Expect: 100-continue\r\n")), 413);
  EXPECT_EQ(refusal_of(site, "GET / HTTP/1.1\r\nA: " + huge), 431);
}

TEST(Limits, MalformedHttpIs400WithoutWaitingForMore) {
  const TestServer site;
  for (const char* request : {"\x16\x03\x01\x02", "GET / HTTP/1.1\n\n", "GET / HTTP/1.1\r\nA: b\n\n", "GET /\r\n"}) {
    EXPECT_EQ(refusal_of(site, request), 400) << request;
  }
  Client client(site.port());
  client.send(post_head("/echo", 10) + "short");
  client.end_output();
  EXPECT_EQ(client.reply().status, 400);
}

TEST(Limits, TheOwnerWordsRefusals) {
  const TestServer site(http::ServerOptions{.limits = {.body_bytes = 10}, .make_error = [](int status, auto message) {
                                              if (status == 400) throw std::runtime_error("lost for words");
                                              return http::Response{status, "x/y", fmt::format("<{}>", message)};
                                            }});
  EXPECT_THAT(Client(site.port()).ask(post_head("/", 11)).body, mentions("<the request body", "10 bytes>"));
  EXPECT_THAT(Client(site.port()).ask(get("/silent")).head, mentions("500", "x/y"));
  EXPECT_THAT(Client(site.port()).ask("?\r\n\r\n").head, mentions("400", "text/plain"));
}

TEST(Limits, BodiesShareOneBudget) {
  TestServer site(Limits{.total_body_bytes = 1000});
  const std::string body(600, 'x');
  Client announcer(site.port());
  EXPECT_EQ(announcer.ask(post_head("/echo", 1000, "Expect: 100-continue\r\n")).status, 100);
  Client holder(site.port());
  holder.send(post("/wait", body));
  ASSERT_TRUE(site.has_waiting(1));

  EXPECT_EQ(refusal_of(site, post_head("/echo", 401)), 503);
  EXPECT_EQ(refusal_of(site, fmt::format("{}258\r\n{}", kChunkedHead, body)), 503);
  EXPECT_EQ(refusal_of(site, post_head("/echo", 1001)), 413);
  EXPECT_EQ(Client(site.port()).ask(post("/echo", std::string(400, 'x'))).status, 200);

  // Bytes come back however a request ends.
  Client(site.port()).send(post_head("/echo", 300) + "abandoned");
  site.released = true;
  EXPECT_TRUE(serves(site, post("/echo", std::string(1000, 'x'))));
}

TEST(Limits, TooLongAPipelineEndsAfterTheCurrentAnswer) {
  TestServer site(Limits{.body_bytes = 100});
  Client client(site.port());
  client.send(get("/wait") + post("/echo", std::string(32 * kMiB, 'x')));
  site.released = true;
  EXPECT_EQ(client.reply().body, "released");
  EXPECT_EQ(client.rest(), "");
}

TEST(Limits, Connections) {
  const TestServer site(Limits{.connections = 1});
  {
    Client holder(site.port());
    EXPECT_EQ(holder.ask(get("/")).status, 200);
    std::list<Client> refused;
    for (int i = 0; i < 300; ++i) {
      ASSERT_THAT(refused.emplace_back(site.port()).ask(get("/")).head, mentions(" 503 ", "Retry-After"));
    }
    EXPECT_EQ(holder.ask(get("/")).status, 200);
  }
  EXPECT_TRUE(serves(site, get("/")));
}

TEST(Limits, Handlers) {
  TestServer site(Limits{.handlers = 1});
  Client holder(site.port());
  holder.send(get("/wait"));
  ASSERT_TRUE(site.has_waiting(1));
  EXPECT_EQ(refusal_of(site, get("/")), 503);
  site.released = true;
  EXPECT_TRUE(serves(site, get("/")));
}

TEST(Limits, SlowSenders) {
  const TestServer slow_body(Limits{.body_time = kShort});
  EXPECT_EQ(refusal_of(slow_body, post_head("/echo", 10) + "abc"), 408);

  const TestServer slow_header(Limits{.header_time = 10 * kShort});
  Client silent(slow_header.port());
  EXPECT_EQ(refusal_of(slow_header, "GET / HTTP/1.1\r\nHo"), 408);
  EXPECT_EQ(silent.rest(), "");
}

TEST(Limits, IdleConnectionsCloseButWaitingOnesStay) {
  TestServer site(Limits{.body_time = kShort, .idle_time = kShort, .write_time = 4 * kShort});
  Client waiter(site.port());
  waiter.send(get("/") + get("/stream"));
  ASSERT_TRUE(site.has_waiting(1));
  for (int i = 0; i < 6; ++i) {
    Client idler(site.port());
    EXPECT_EQ(idler.ask(get("/")).status, 200);
    EXPECT_EQ(idler.rest(), "");
  }
  site.released = true;
  EXPECT_EQ(waiter.reply().body, "/");
  EXPECT_EQ(waiter.reply().body, "onetwo");
}

TEST(Limits, AClientThatStopsReadingIsDropped) {
  const TestServer site(Limits{.write_time = kShort});
  Client client(site.port());
  client.send(get("/endless"));
  EXPECT_TRUE(site.has_lost(1));
  client.rest();
  EXPECT_EQ(client.ending(), Client::Ending::Reset);
}

// The sanitizers need descriptors and threads of their own.
#ifndef TANDEM_SANITIZED
TEST(Limits, OutOfDescriptorsNewClientsWaitAndOldOnesAreServed) {
  const TestServer site;
  Client old(site.port());
  ASSERT_EQ(old.ask(get("/")).status, 200);
  Client late;

  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &before), 0);
  const rlimit none{0, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  EXPECT_NO_THROW({
    late.connect_to(site.port());
    late.send(get("/late"));
    EXPECT_EQ(old.ask(get("/old")).body, "/old");
  });
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &before), 0);
  EXPECT_EQ(late.reply().body, "/late");
}

#ifdef __GLIBC__
/// While it lives no thread can start, since none has room for its stack.
class NoThreads {
 public:
  NoThreads() {
    pthread_getattr_default_np(&before_);
    pthread_attr_t huge;
    pthread_attr_init(&huge);
    pthread_attr_setstacksize(&huge, size_t{1} << 60);
    pthread_setattr_default_np(&huge);
    pthread_attr_destroy(&huge);
  }
  ~NoThreads() {
    pthread_setattr_default_np(&before_);
    pthread_attr_destroy(&before_);
  }

 private:
  pthread_attr_t before_{};
};

TEST(Limits, OutOfThreadsIs503) {
  const TestServer site;
  {
    const NoThreads shortage;
    EXPECT_EQ(refusal_of(site, get("/")), 503);
    EXPECT_THAT(error_of([] { const TestServer second; }), HasSubstr("ulimit -u"));
  }
  EXPECT_EQ(Client(site.port()).ask(get("/")).status, 200);
}
#endif
#endif

}  // namespace
}  // namespace tandem::test
