// What released versions stored must open in this one. tools/make_fixtures.sh made the files.

#include "base/format.h"
#include "base/json.h"
#include "base/text.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

using RootFixtures = Scratch;

TEST_F(RootFixtures, FormatOneOpensWhole) {
  host(format("mkdir ../old; tar -C ../old --numeric-owner -xf {}/tests/fixtures/format-1.tar.gz",
              world().sources));
  const auto old = [&](const std::string& script) {
    return host(format("unshare --mount sh -ec {}",
                       shell_quoted(format("mount --bind ../old /srv; cd /srv/project; export "
                                           "STOCKADE_HOME=/srv/state PATH={}:$PATH; {}",
                                           world().programs, script))));
  };
  EXPECT_EQ(parse_json(old("stockade ps -a --json"), "ps")["tasks"].items().size(), 2);
  EXPECT_EQ(old("stockade logs edit"), "said\n");
  EXPECT_TRUE(contains(old("stockade diff edit"), "more"));
  EXPECT_EQ(old("stockade cp edit:notes ../got; cat ../got"), "old\nnew\n");
  EXPECT_TRUE(contains(old("stockade audit edit"), "sh"));
  old("stockade verify edit; stockade verify last; stockade verify ../edit.stockade; stockade "
      "report last -o page.html");
  EXPECT_EQ(old("stockade fork edit -- cat more"), "added\n");
  EXPECT_TRUE(
      parse_json(old("stockade validate ../harness --json"), "validate")["runnable"].flag());
  EXPECT_TRUE(contains(old("stockade stats echo"), "0 of 1"));
  EXPECT_TRUE(contains(old("stockade resume -q 1360f3556c6a || true"), "old\n"));  // The harness's.
  EXPECT_EQ(
      old("stockade proposals apply -q last >/dev/null; stockade run -q --unapproved ../harness"),
      "new\n");
}

}  // namespace

}  // namespace stockade::test
