#include <list>

#include "client.h"
#include "support/errors.h"
#include "test_server.h"

namespace tandem::test {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Exchange, KeepsAliveUntilAskedToClose) {
  const TestServer site;
  Client client(site.port());
  const Reply reply = client.ask(get("/a?b"));
  EXPECT_EQ(reply.head,
            "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 2\r\nConnection: keep-alive\r\n\r\n");
  EXPECT_EQ(reply.body, "/a");
  EXPECT_EQ(client.ask("\r\nGET /b HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").body, "/b");
  EXPECT_THAT(client.ask("GET /c HTTP/1.1\r\nConnection: close\r\n\r\n" + get("/d")).head, HasSubstr("close"));
  EXPECT_EQ(client.rest(), "");
}

TEST(Exchange, CarriesLargeBinaryBodies) {
  const TestServer site;
  std::string body(5 * kMiB, 0);
  for (size_t i = 0; i < body.size(); ++i) body[i] = static_cast<char>(i % 251);
  Client client(site.port());
  EXPECT_TRUE(client.ask(post("/echo", body)).body == body);
  EXPECT_TRUE(client.ask(fmt::format("{}{:x}\r\n{}\r\n0\r\n\r\n", kChunkedHead, body.size(), body)).body == body);
}

TEST(Exchange, AnswersAPipelineInOrderWithOneHandlerAndAHalfClosedClient) {
  const TestServer site(http::Limits{.handlers = 1});
  Client client(site.port());
  for (int i = 0; i < 200; ++i) client.send(post("/echo", std::to_string(i)));
  client.end_output();
  for (int i = 0; i < 200; ++i) ASSERT_EQ(client.reply().body, std::to_string(i));
  EXPECT_EQ(client.rest(), "");
}

TEST(Exchange, LeavesOutTheBodyForHead) {
  const TestServer site;
  Client client(site.port());
  client.send("HEAD /abc HTTP/1.1\r\n\r\nHEAD /endless HTTP/1.1\r\n\r\nHEAD / HTTP/1.1\r\nContent-Length: x\r\n\r\n");
  EXPECT_THAT(client.head().head, HasSubstr("Content-Length: 4\r\n"));
  EXPECT_THAT(client.head().head, HasSubstr("chunked"));
  EXPECT_EQ(client.head().status, 400);
  EXPECT_EQ(client.rest(), "");
}

TEST(Exchange, InvitesTheBodyWhenAsked) {
  const TestServer site;
  Client client(site.port());
  EXPECT_EQ(client.ask(post_head("/echo", 2, "Expect: 100-Continue\r\n")).status, 100);
  EXPECT_EQ(client.ask("hi").body, "hi");
}

TEST(Exchange, SendsEachChunkAtOnce) {
  TestServer site;
  Client client(site.port());
  client.send(get("/stream"));
  EXPECT_THAT(client.head().head, mentions("text/event-stream", "chunked"));
  EXPECT_EQ(client.chunk(), "one");
  site.released = true;
  EXPECT_EQ(client.chunk(), "two");
  EXPECT_EQ(client.chunk(), "");
  EXPECT_EQ(client.ask(get("/next")).body, "/next");
}

TEST(Exchange, EndsAnHttp10StreamByClosing) {
  TestServer site;
  site.released = true;
  Client client(site.port());
  client.send("GET /stream HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
  EXPECT_THAT(client.head().head, testing::AllOf(HasSubstr("Connection: close"), Not(HasSubstr("chunked"))));
  EXPECT_EQ(client.rest(), "onetwo");
  EXPECT_EQ(client.ending(), Client::Ending::Closed);
}

TEST(Exchange, HeadersCannotSplitOrReframeTheResponse) {
  const http::Server server({}, [](http::Exchange& exchange) {
    exchange.respond({204, "a\r\nb", "body", {{"X", "1\r\n\r\n2"}, {"Y\r\nZ", "3"}, {"content-length", "9"}}});
  });
  Client client(server.port());
  client.send("GET / HTTP/1.0\r\n\r\n");
  EXPECT_EQ(client.rest(), "HTTP/1.1 204 No Content\r\nContent-Type: a  b\r\nX: 1    2\r\nConnection: close\r\n\r\n");
}

TEST(Exchange, AFailedHandlerGives500) {
  const TestServer site;
  Client client(site.port());
  for (const char* path : {"/throw", "/throw-int", "/silent", "/bad-status"}) {
    const Reply reply = client.ask(get(path));
    EXPECT_EQ(reply.status, 500) << path;
    EXPECT_THAT(reply.body, Not(HasSubstr("secret")));
  }
  EXPECT_EQ(client.ask(get("/twice")).body, "first");
  EXPECT_EQ(client.ask(get("/next")).body, "/next");
}

TEST(Exchange, AFailedStreamDoesNotLookComplete) {
  const TestServer site;
  Client client(site.port());
  client.send(get("/throw-in-stream"));
  EXPECT_EQ(client.head().status, 200);
  EXPECT_EQ(client.rest(), "3\r\none\r\n");

  Client old(site.port());
  old.send("GET /throw-in-stream HTTP/1.0\r\n\r\n");
  old.rest();
  EXPECT_EQ(old.ending(), Client::Ending::Reset);
}

TEST(Exchange, SeesADisconnectWhateverWasSentOrWritten) {
  // The last two are more than the kernel buffers, and the last is more than the server keeps.
  const std::string requests[] = {get("/wait"),
                                  get("/stream"),
                                  get("/endless"),
                                  get("/wait") + get("/next"),
                                  get("/wait") + post("/echo", std::string(8 * kMiB, 'x')),
                                  get("/wait") + post("/echo", std::string(16 * kMiB, 'x'))};
  for (const std::string& request : requests) {
    const TestServer site(http::Limits{.body_bytes = 8 * kMiB});
    {
      Client client(site.port());
      client.send(request);
      ASSERT_TRUE(site.has_waiting(1));
      EXPECT_EQ(site.lost, 0);
    }
    EXPECT_TRUE(site.has_lost(1)) << request.substr(0, 80);
  }
}

TEST(Exchange, APipelinedRequestIsNotADisconnect) {
  TestServer site;
  Client client(site.port());
  client.send(get("/wait"));
  ASSERT_TRUE(site.has_waiting(1));
  const std::string body(8 * kMiB, 'x');
  client.send(post("/echo", body));
  site.released = true;
  EXPECT_EQ(client.reply().body, "released");
  EXPECT_TRUE(client.reply().body == body);
}

TEST(Exchange, AnswersWhileHundredsWait) {
  TestServer site;
  std::list<Client> clients;
  for (int i = 0; i < 300; ++i) clients.emplace_back(site.port()).send(get("/wait"));
  ASSERT_TRUE(site.has_waiting(300));
  EXPECT_EQ(Client(site.port()).ask(get("/health")).body, "/health");
  site.released = true;
  for (Client& client : clients) ASSERT_EQ(client.reply().body, "released");
}

}  // namespace
}  // namespace tandem::test
