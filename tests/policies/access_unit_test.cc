// The decision function, for the places that no test may dial.

#include "policies/network/access.h"

#include "base/error.h"
#include "policies/document.h"
#include "policies/syntax.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

policies::Policy parsed(const std::string& text) {
  policies::Policy policy;
  policies::merge_document(policy, policies::parse_definition(text, "p.toml"), "p.toml");
  return policy;
}

TEST(Decisions, NoWildcardOrWideRangeReachesAReservedAddress) {
  const policies::Policy policy = parsed("network.allow = ['*', '0.0.0.0/0', '::/0']");
  const policies::NetworkConfig none;
  const policies::Access access(policy, none);
  const auto is_reached = [&](const char* text) {
    const Address address = Address::parse(text).value();
    const bool by_name = access.for_address({"a.example.org", 443}, address).allows();
    EXPECT_EQ(access.for_connection({policies::normal_host(text).value(), 443}).allows(), by_name)
        << text;
    return by_name;
  };
  for (const char* text :
       {"169.254.169.254", "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe",
        "2002:a9fe:a9fe::", "fd00:ec2::254", "100.100.100.200", "168.63.129.16", "127.0.0.1",
        "127.1.2.3", "0.0.0.0", "::", "::1", "10.0.0.1", "172.31.255.255", "192.168.0.1", "fe80::1",
        "ff02::1", "224.0.0.1", "255.255.255.255"})
    EXPECT_FALSE(is_reached(text)) << text;
  for (const char* text : {"93.184.215.14", "172.32.0.1", "2606:2800::1", "64:ff9b::5db8:d70e"})
    EXPECT_TRUE(is_reached(text)) << text;
  EXPECT_FALSE(access.for_connection({"localhost", 80}).allows());
  for (const char* text : {"2130706433", "0x7f.1", "127.1", "a..b", "a b", "a/b", ""})
    EXPECT_FALSE(policies::normal_host(text)) << text;
}

TEST(Decisions, ALookupGoesOutsideOnlyForAHostThatCanBeReached) {
  const policies::Policy policy = parsed(R"([network]
    allow = ["a.test", "*.b.test", "c.test:1-9", "d.test", "0.0.0.0/0", "_x._y.e.test"]
    deny = ["no.b.test", "c.test:1-8", "d.test:80", "d.test:443", "_no._tcp.a.test"])");
  const policies::NetworkConfig none;
  const policies::Access access(policy, none);
  const auto goes = [&](const char* name) {
    return access.may_look_up(access.host_of_lookup(name));
  };
  for (const char* name : {"a.test", "_sip._tcp.a.test", "_dmarc.a.test", "x.y.b.test", "c.test",
                           "93.184.215.14", "_x._y.e.test"})
    EXPECT_TRUE(goes(name)) << name;
  for (const char* name : {"x.a.test", "_x._y.a.test", "_x._x._tcp.a.test",
                           "_sixteen-letters0._tcp.a.test", "_no._tcp.a.test", "no.b.test",
                           "_sip._tcp.no.b.test", "d.test", "e.test", "169.254.169.254"})
    EXPECT_FALSE(goes(name)) << name;
}

TEST(Decisions, AWildcardCoversOnlyNamesBeneathIt) {
  const policies::Target target = policies::Target::parse("*.Example.org.");
  EXPECT_TRUE(target.has_host("a.b.example.org"));
  for (const char* host : {"example.org", "badexample.org", "a.example.org.test"})
    EXPECT_FALSE(target.has_host(host));
}

TEST(Decisions, SpellingsOfOneMeaningHaveOneDigestAndSurviveTheRoundTrip) {
  const policies::Policy one = parsed(R"([network]
    allow = ["A.test.", "10.1.2.3/8:22", "127.0.0.1:9", "[FD00::1]:1-9", "*:*"]
    deny = ["b.test"]
    publish = [80]
    rules = [{host = "a.test", methods = ["post", "GET"]}, {host = "c.test", paths = []}])");
  const policies::Policy two = parsed(R"([network]
    allow = ["*:1-65535", "[fd00::1]:1-9", "localhost:9", "10.0.0.0/8:22", "a.test:443", "a.test:80"]
    deny = ["b.test:*"]
    publish = ["80:80"]
    rules = [{host = "c.test", paths = []}, {host = "a.test", methods = ["GET", "POST"], ask = false}])");
  policies::Policy again;
  policies::merge_document(again, policies::canonical_document(one), "again");
  EXPECT_EQ(policies::policy_digest(one), policies::policy_digest(two));
  EXPECT_EQ(policies::policy_digest(one), policies::policy_digest(again));
  const policies::NetworkConfig none;
  EXPECT_TRUE(policies::Access(one, none).for_request({"c.test", 443}, "GET", "/").denies());
}

TEST(Decisions, BadTargetsAndRulesAreRefusedWithTheirPlace) {
  for (const char* line :
       {"allow = ['https://a.test']", "allow = ['a.*.test']", "allow = ['a.test:0']",
        "allow = ['a.test:9-1']", "allow = ['10.0.0.0/33']", "allow = ['localhost:*']",
        "deny = ['']", "hosts = {'a.test' = 'b.test'}", "hosts = {a.test = '10.0.0.1'}",
        "publish = ['0.0.0.0:1:2']", "publish = ['1:2', '1:3']", "rules = [{paths = ['/']}]",
        "rules = [{host = 'a.test:1'}]", "rules = [{host = 'a.test', path = ['/']}]",
        "rules = [{host = 'a.test', paths = ['a']}]",
        "rules = [{host = 'a.test', methods = 'GET'}]", "rules = [1]"}) {
    try {
      parsed(format("[network]\n{}", line));
      ADD_FAILURE() << line;
    } catch (const Error& error) {
      EXPECT_TRUE(contains(error.what(), "p.toml:2: network."));
      EXPECT_NE(error.cure(), "");
    }
  }
}

TEST(Decisions, APathMustMatchInEveryReading) {
  const policies::Policy policy =
      parsed("network.rules = [{host = 'a.test', paths = ['/a/*/c', '/pkg/**']}]");
  const policies::NetworkConfig none;
  const policies::Access access(policy, none);
  for (const char* path : {"/a/b/c", "/a/b/c?x=/..", "/%61/b/c", "/pkg", "/pkg/@scope%2fname"})
    EXPECT_TRUE(access.for_request({"a.test", 443}, "GET", path).allows()) << path;
  for (const char* path :
       {"/a/b/d/c", "/a/b%2fd/c", "/a/b%5cd/c", "/a/b%252fd/c", "/a/;x/c", "/pkgs", "/pkg/..;/x",
        "/pkg/%252e%252e/x", "/pkg/..\\x", "/pkg/%00", "/x#/pkg", "/A/b/c", "*"})
    EXPECT_TRUE(access.for_request({"a.test", 443}, "GET", path).denies()) << path;
}

TEST(Prices, DatesAndLongContextsCount) {
  const policies::Price price =
      policies::listed_price(policies::Api::kOpenAi, "gpt-5.4-2026-03-05").value();
  EXPECT_DOUBLE_EQ(price.of({.input = 200'000, .output = 100'000}, policies::Api::kOpenAi),
                   0.5 + 1.5);
  EXPECT_DOUBLE_EQ(price.of({.input = 400'000, .output = 100'000}, policies::Api::kOpenAi),
                   2 + 2.25);
  EXPECT_TRUE(policies::listed_price(policies::Api::kAnthropic, "claude-haiku-4-5-20251001"));
  EXPECT_FALSE(policies::listed_price(policies::Api::kOpenAi, "gpt-5.4-unknown"));
}

}  // namespace
}  // namespace stockade::test
