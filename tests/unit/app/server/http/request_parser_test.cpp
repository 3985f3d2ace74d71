#include "app/server/http/request_parser.h"

#include <random>

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace tandem::http {
namespace {

constexpr Limits kLimits{.body_bytes = 40, .header_bytes = 160};
const std::string kChunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";

/// The request in one line, the status that refused it, or "incomplete".
std::string outcome(std::string_view text, size_t piece, const Limits& limits = kLimits) {
  RequestParser parser(limits);
  std::string input;
  try {
    for (size_t at = 0; at < text.size() && !parser.complete(); at += piece) {
      input += text.substr(at, piece);
      input.erase(0, parser.feed(input));
    }
  } catch (const Refusal& refusal) {
    return std::to_string(refusal.status());
  }
  if (!parser.complete()) return "incomplete";
  const Request request = parser.take();
  std::string line = fmt::format("{}|{}|{}|{}", request.method, request.path, request.query, request.body);
  for (const auto& [name, value] : request.headers) line += fmt::format("|{}={}", name, value);
  return line;
}

std::string header_of_size(size_t size) {
  return "GET / HTTP/1.1\r\nA: 1\r\nB: " + std::string(size - 29, 'b') + "\r\n\r\n";
}

const std::vector<std::pair<std::string, std::string>> kCases = {
    {"GET /a%20b?x=1?y HTTP/1.1\r\nHost:  h \r\nEmpty:\r\n\r\n", "GET|/a%20b|x=1?y||Host=h|Empty="},
    {"GET HTTP://test:1/a?b HTTP/1.0\r\n\r\n", "GET|/a|b|"},
    {"GET http://test?b HTTP/1.1\r\n\r\n", "GET|/|b|"},
    {"GET /to/http://x HTTP/1.1\r\n\r\n", "GET|/to/http://x||"},
    {"OPTIONS * HTTP/1.1\r\n\r\n", "OPTIONS|*||"},
    {"BREW / HTTP/1.1\r\nContent-Length: 3\r\n\r\nabcNEXT", "BREW|/||abc|Content-Length=3"},
    {kChunked + "0\r\n\r\n", "POST|/|||Transfer-Encoding=chunked"},
    {kChunked + "1\r\na\r\nA;x=y\r\n0123456789\r\n0\r\nAuthorization: late\r\n\r\n",
     "POST|/||a0123456789|Transfer-Encoding=chunked"},
    {kChunked + "28\r\n" + std::string(40, 'x') + "\r\n0\r\n\r\n",
     "POST|/||" + std::string(40, 'x') + "|Transfer-Encoding=chunked"},
    {header_of_size(160), "GET|/|||A=1|B=" + std::string(131, 'b')},
    {header_of_size(161), "431"},
    {"GET /" + std::string(200, 'a'), "431"},
    {kChunked + "1;" + std::string(200, 'e'), "431"},
    {kChunked + "0\r\nA: " + std::string(200, 't') + "\r\n\r\n", "431"},
    {"POST / HTTP/1.1\r\nContent-Length: 41\r\n\r\n", "413"},
    {kChunked + "28\r\n" + std::string(40, 'x') + "\r\n1\r\nx", "413"},
    {kChunked + "ffffffffffffffff\r\n", "413"},
    {"POST / HTTP/1.1\r\nExpect: magic\r\n\r\n", "417"},
    {"nonsense\r\n\r\n", "400"},
    {"GET a HTTP/1.1\r\n\r\n", "400"},
    {"GET / HTTP/2.0\r\n\r\n", "400"},
    {"GET / HTTP/1.1\r\nNo colon\r\n\r\n", "400"},
    {"GET / HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n", "400"},
    {"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", "400"},
    {"POST / HTTP/1.1\r\nContent-Length: 99999999999999999999999\r\n\r\n", "400"},
    {"POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", "400"},
    {"POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "400"},
    {"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n", "400"},
    {"POST / HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", "400"},
    {"POST / HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n\r\n", "400"},
    {"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", "400"},
    {kChunked + "xyz\r\n", "400"},
    {kChunked + "1\r\nabc\r\n0\r\n\r\n", "400"},
};

TEST(RequestParser, GivesTheSameOutcomeInPiecesOfEverySize) {
  for (const auto& [text, expected] : kCases) {
    for (size_t piece = 1; piece <= text.size(); ++piece) {
      ASSERT_EQ(outcome(text, piece), expected) << text << " in pieces of " << piece;
    }
  }
}

TEST(RequestParser, AcceptsADamagedRequestInPiecesOnlyIfItDoesSoWhole) {
  constexpr std::string_view kBytes = "\r\n\r\n \t:;,=\"01fG/\x7f\xff";
  const auto accepted = [](const std::string& line) { return line.find('|') == std::string::npos ? "" : line; };
  std::mt19937 random(1);
  for (int round = 0; round < 20000; ++round) {
    std::string text = kCases[random() % kCases.size()].first;
    for (size_t edits = 1 + random() % 3; edits > 0; --edits) {
      text.replace(random() % text.size(), random() % 2, random() % 2, kBytes[random() % kBytes.size()]);
    }
    ASSERT_EQ(accepted(outcome(text, 1 + random() % 9)), accepted(outcome(text, text.size()))) << text;
  }
}

TEST(RequestParser, RefusesAFieldTooLongToStore) {
  EXPECT_EQ(outcome(header_of_size(70000), 70000, {.header_bytes = kMiB}), "431");
}

TEST(Request, FindsHeadersInAnyCase) {
  const Request request{.headers = {{"X-Api-Key", "first"}, {"x-api-key", "second"}}};
  EXPECT_EQ(request.header("x-API-key"), "first");
  EXPECT_EQ(request.header("X-Api"), std::nullopt);
}

}  // namespace
}  // namespace tandem::http
