// Promise 10.

#include <random>

#include "base/digest.h"
#include "base/json.h"
#include "base/text.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

class Journal : public Scratch {
 protected:
  std::string sealed(const Words& flags, const std::string& script) {
    std::string id = run(flags, script).result["id"].text();
    EXPECT_EQ(stockade({"verify", id}).code, 0);
    return id;
  }
  std::string file_of(const std::string& id, const char* name = "journal.jsonl") const {
    return format("{}/tasks/{}/{}", records(), id, name);
  }
  static Words lines_in(const std::string& path) {
    const std::string text = read_file(AT_FDCWD, path);
    const auto lines = split(text, '\n');
    return {lines.begin(), lines.end()};
  }
};

TEST_F(Journal, ItHoldsThePolicyTheEnvironmentAndEachActInAChain) {
  environment_.emplace_back("TOKEN=dummy-secret");
  host(
      "echo pinned >uv.lock; git init -q; git -c user.name=t -c user.email=t@example.org commit -q "
      "--allow-empty -m first; git pack-refs --all");
  const std::string id = detach({"--env", "TOKEN", "--time", "90"});
  stockade({"exec", "--env", "TOKEN", id, "--", "touch", "\xff"});
  stockade({"cancel", id});

  Words types;
  std::map<std::string, Value> events;
  std::string previous(64, '0');
  for (const std::string& line : lines_in(file_of(id))) {
    const Value event = parse_json(line, "journal");
    EXPECT_EQ(event["seq"].as<size_t>(), types.size());
    EXPECT_EQ(event["prev"].text(), std::exchange(previous, sha256_hex(line)));
    events[types.emplace_back(event["type"].text())] = event;
  }
  std::erase_if(types, [](const std::string& type) { return type == "files" || type == "sample"; });
  EXPECT_EQ(join(types, " "),
            "created transition policy environment audit transition exec program exec_ended "
            "audit_ended usage cleanup "
            "transition changes seal");
  EXPECT_EQ(events["policy"]["policy"]["limits"]["time"].text(), "1m30s");
  EXPECT_EQ(events["environment"]["git_commit"].text() + "\n", host("git rev-parse HEAD"));
  EXPECT_EQ(events["environment"]["lock_files"]["uv.lock"].text(), sha256_hex("pinned\n"));
  EXPECT_EQ(events["exec"]["argv_base64"].items().at(1).text(), "/w==");
  EXPECT_EQ(try_host("grep -r dummy-secret ../state").code, 1);
}

TEST_F(Journal, EditingReorderingOrCuttingIsDetected) {
  const std::string id = sealed({}, "echo out; touch f");
  const std::string original = read_file(AT_FDCWD, file_of(id));
  const Words lines = lines_in(file_of(id));
  Words forgeries = {"", original + lines.back() + "\n", original.substr(0, original.size() - 1)};
  for (size_t i = 0; i < lines.size(); ++i) {
    Words without = lines;
    without.erase(without.begin() + static_cast<ptrdiff_t>(i));
    Words swapped = lines;
    std::swap(swapped[i], swapped[(i + 1) % lines.size()]);
    forgeries = forgeries + Words{join(without, "\n") + "\n", join(swapped, "\n") + "\n"};
  }
  std::mt19937 random(7);
  for (int i = 0; i < 100; ++i) {
    const size_t from_end = random() % (i % 2 ? original.size() : lines.back().size());
    forgeries.push_back(original);
    forgeries.back()[original.size() - 1 - from_end] ^= static_cast<char>(1 << random() % 8);
  }
  for (const std::string& forgery : forgeries) {
    write(file_of(id), forgery);
    EXPECT_EQ(stockade({"verify", id}).code, 1) << forgery;
  }
  write(file_of(id), original);
  for (const char* name : {"stdout.log", "changes.jsonl"}) {
    const std::string kept = read_file(AT_FDCWD, file_of(id, name));
    write(file_of(id, name), kept + "\n");
    EXPECT_TRUE(contains(stockade({"verify", id}).err, name));
    write(file_of(id, name), kept);
  }
  EXPECT_EQ(stockade({"verify", id}).code, 0);
  write(file_of(id), read_file(AT_FDCWD, file_of(sealed({}, "echo out; touch f"))));
  EXPECT_TRUE(contains(stockade({"verify", id}).err, "another task"));
}

TEST_F(Journal, ATornLastLineIsReportedAndTheRestOpens) {
  const std::string id = sealed({}, "exit 7");
  host(format("truncate -s -30 {}; rm {}", file_of(id), file_of(id, "result.json")));
  EXPECT_TRUE(contains(stockade({"verify", id}).err, "torn"));
  EXPECT_EQ(report({"show", id})["exit_code"].integer(), 7);
}

TEST_F(Journal, AnExportVerifiesElsewhereWithThePublicKeyAlone) {
  const std::string id = sealed({"--apply"}, "head -c 200000 /dev/urandom; touch f");
  EXPECT_EQ(stockade({"resume", id, "--", "touch", "g"}).code, 0);
  EXPECT_EQ(report({"verify", id})["journals"].integer(), 3);
  EXPECT_EQ(stockade({"export", id, "-o", "../record"}).code, 0);
  const std::string key(trim(stockade({"public-key"}).out));
  host(format("cp ../state/public-key ../key; cp {} ../bare; rm {}", file_of(id),
              file_of(id, "journals/*")));
  EXPECT_TRUE(contains(stockade({"verify", id}).err, "is missing"));

  environment_[2] = "STOCKADE_HOME=" + outside_;
  for (const char* file : {"../record", "../bare"}) {
    for (const std::string& given : Words{key, "../key"})
      EXPECT_EQ(stockade({"verify", file, "--public-key", given}).code, 0);
  }
  EXPECT_TRUE(refused(stockade({"verify", "../record"}), {"--public-key"}));
  EXPECT_EQ(stockade({"verify", "../record", "--public-key",
                      std::string(trim(stockade({"public-key"}).out))})
                .code,
            1);
  for (const char* edit : {"$d", "1d", "3d", "s/touch/tough/", "/stdout.log\",\"base64/d"}) {
    host(format("sed {} ../record >../forged", shell_quoted(edit)));
    EXPECT_EQ(stockade({"verify", "../forged", "--public-key", key}).code, 1) << edit;
  }
}

}  // namespace
}  // namespace stockade::test
