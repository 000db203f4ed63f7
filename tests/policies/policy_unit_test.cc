#include <algorithm>
#include <random>

#include "base/digest.h"
#include "base/error.h"
#include "base/glob.h"
#include "base/json.h"
#include "base/text.h"
#include "policies/document.h"
#include "policies/loader.h"
#include "policies/shipped.h"
#include "policies/syntax.h"
#include "policies/syscall_policy.h"
#include "supervisor/prebuilt_filters.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

using namespace std::chrono_literals;

policies::Policy parse(const std::string& text) {
  policies::Policy policy;
  policies::merge_document(policy, policies::parse_definition(text, "p"), "p");
  policies::check_consistency(policy);
  return policy;
}

std::string complaint(const std::string& text) {
  try {
    parse(text);
  } catch (const Error& error) {
    EXPECT_NE(error.cure(), "") << error.what();
    return format("{} | {}", error.what(), error.cure());
  }
  return "accepted";
}

class Policies : public Scratch {
 protected:
  policies::Policy load(const Words& files) const {
    policies::Policy policy;
    policies::PolicyLoader loader(policy, home_);
    for (const std::string& file : files)
      loader.load(file.ends_with("toml") ? workspace_ + "/" + file : file);
    return policy;
  }
};

TEST_F(Policies, QuantitiesReadAsTheInterfaceSays) {
  EXPECT_EQ(policies::parse_size("512M"), 512U << 20);
  EXPECT_EQ(policies::parse_size("2GiB"), 2ULL << 30);
  EXPECT_EQ(policies::parse_size("1.5 gb"), 3ULL << 29);
  EXPECT_EQ(policies::parse_size(4096), 4096U);
  EXPECT_EQ(policies::parse_size("none"), std::nullopt);
  EXPECT_EQ(policies::parse_duration("500ms"), 500ms);
  EXPECT_EQ(policies::parse_duration("1h30m"), 90min);
  EXPECT_EQ(policies::parse_duration(0.25), 250ms);
  EXPECT_EQ(policies::parse_duration("90"), 90s);
}

TEST_F(Policies, NonsenseQuantitiesAreRefused) {
  for (const char* text : {"", "0", "-1", "nan", "inf", "1e99", "1..2", "12 parsecs", "M", "5m5m",
                           "1m1h", "1h30", "99999999999999999999999"}) {
    EXPECT_THROW(policies::parse_size(text), Error) << text;
    EXPECT_THROW(policies::parse_duration(text), Error) << text;
    EXPECT_THROW(policies::parse_count(text), Error) << text;
    EXPECT_THROW(policies::parse_cpus(text), Error) << text;
  }
}

TEST_F(Policies, AQuantitySpelledReadsBackTheSame) {
  std::mt19937_64 random(3);
  for (int i = 0; i < 5000; ++i) {
    const uint64_t bytes = (random() % 1000 + 1) << (random() % 40);
    EXPECT_EQ(policies::parse_size(policies::spell_size(bytes)), bytes);
    const policies::Duration time(random() % 1'000'000'000 + 1);
    EXPECT_EQ(policies::parse_duration(policies::spell_duration(time)), time);
  }
}

TEST_F(Policies, AnErrorNamesTheLineTheKeyAndACure) {
  EXPECT_TRUE(contains(complaint("[limits]\n\nmemroy = '1G'"),
                       "p:3: limits.memroy: unknown key | did you mean \"memory\""));
  EXPECT_TRUE(contains(complaint("memory = '1G'"), "move it to [limits]"));
  EXPECT_TRUE(
      contains(complaint("{\"limits\":\n{\"time\": \"soon\"}}"), "p:2: limits.time: \"soon\""));
  EXPECT_TRUE(contains(complaint("[files]\nread = 'a'"), "p:2: files.read: expected a list"));
  EXPECT_TRUE(
      contains(complaint("[files]\nread = [\n'a',\n3]"), "p:4: files.read: expected a string"));
  EXPECT_TRUE(contains(complaint("[files]\nread = [\"a\\u0000b\"]"), "NUL"));
  EXPECT_TRUE(contains(complaint("[files]\nmode = 'rw'"), "copy, in-place, read-only, none"));
  EXPECT_TRUE(contains(complaint("[process]\nnested = 'yes'"), "true or false"));
  EXPECT_TRUE(contains(complaint("[process]\nenv = {A = 1}"), "quotes"));
  EXPECT_TRUE(contains(complaint("[process]\ndeny_syscalls = ['opne']"), "no system call"));
  EXPECT_TRUE(contains(complaint("[process]\ndeny_syscalls = ['execve']"), "without execve"));
  EXPECT_TRUE(contains(complaint("[network]\nallow = ['localhost:70000']"), "port"));
  EXPECT_TRUE(contains(complaint("[limits]\nmemory = 512"), "counts bytes"));
  EXPECT_TRUE(contains(complaint("[limits]\ntime = 5s"), "p:2: not valid TOML"));
  EXPECT_TRUE(contains(complaint("limits = 3"), "expected a table"));
}

TEST_F(Policies, FilesReadAsEditorsSaveThem) {
  const std::string digest = policies::policy_digest(parse("[limits]\ntime = 5\n"));
  EXPECT_EQ(policies::policy_digest(parse("\xef\xbb\xbf[limits]\r\ntime = 5")), digest);
  EXPECT_EQ(policies::policy_digest(parse("\xef\xbb\xbf{\"limits\":\r\n{\"time\": 5}}\r\n")),
            digest);
  EXPECT_TRUE(contains(complaint(std::string("\xff\xfe[\0l\0", 6)), "UTF-16"));
  EXPECT_TRUE(contains(complaint("[limits]\rtime = 5\r"), "CR alone"));
  EXPECT_TRUE(contains(complaint("```toml\n[limits]\n```\n"), "fence"));
  EXPECT_TRUE(contains(complaint("\n# caf\xe9\n"), "p:2: the file is not UTF-8"));
}

TEST_F(Policies, WhatPeopleWriteReadsLikeTheCleanForm) {
  const std::string digest = policies::policy_digest(
      parse("limits.memory = '512MiB'\nnetwork.allow = ['api.example.org']"));
  for (const char* size : {"512 MiB", "512m", "512 mb", " 0.5G"}) {
    const std::string text =
        format("limits.memory = '{}'\nnetwork.allow = ['API.Example.org.']", size);
    EXPECT_EQ(policies::policy_digest(parse(text)), digest) << size;
  }
}

TEST_F(Policies, AUrlForAHostGetsTheRightSpelling) {
  const auto cure = [](const char* url) {
    return complaint(format("network.allow = ['{}']", url));
  };
  EXPECT_TRUE(contains(cure("https://API.example.org/v1?a"), "write api.example.org;"));
  EXPECT_TRUE(contains(cure("postgres://a:word@db.test:5432/x"), "write db.test:5432;"));
  EXPECT_FALSE(contains(cure("postgres://a:word@db.test:5432/x"), "word"));
  EXPECT_TRUE(contains(cure("postgres://db.test/x"), "write db.test:PORT;"));
  EXPECT_TRUE(contains(cure("ssh://git@a.test/x"), "write a.test:22;"));
  EXPECT_TRUE(contains(cure("git@a.test:x/y.git"), "write a.test:22"));
  EXPECT_TRUE(contains(cure("http://"), "write its HOST"));
}

TEST_F(Policies, AKeyGivenTwiceIsRefused) {
  EXPECT_TRUE(contains(complaint("[limits]\ntime = 1\ntime = 2"), "p:3"));
  EXPECT_TRUE(contains(complaint(R"({"limits": {"time": 1, "time": 2}})"), "twice"));
}

TEST_F(Policies, AnotherProgramsSyntaxIsNotTakenAsAName) {
  for (const char* grant :
       {"write = ['/a:/b:ro']", "read = ['a:~/b:rw']", "volumes = ['v:/v:ro,z']"})
    EXPECT_TRUE(contains(complaint(format("files.{}", grant)), "--read is read-only"));
  EXPECT_EQ(complaint("files.write = ['/a:ro', '/a:/b:root']"), "accepted");
  for (const char* pattern : {"a,b", "*.{a,b}", " a", "$HOME/a", "a\\b", "a\\**"})
    EXPECT_TRUE(contains(complaint(format("files.protect = ['{}']", pattern)), "in [ ]"));
  const std::string name = "a,$*?[b]\\c";
  EXPECT_EQ(complaint(format("files.protect = ['a[,]b', '{}']", as_pattern(name))), "accepted");
  EXPECT_TRUE(matches(as_pattern(name), name));
  const std::string odd = "\u201ca\u00a0/b\u2019s\r";
  EXPECT_THROW(refuse_foreign_syntax(odd), Error);
  EXPECT_NO_THROW(refuse_foreign_syntax(as_pattern(odd)));
  EXPECT_NO_THROW(refuse_foreign_syntax("b\u2019s caf\u00e9"));
  EXPECT_TRUE(matches(as_pattern(odd), odd));
  EXPECT_TRUE(contains(complaint("[limits]\nextends = ['strict']"), "move it to the top"));
  EXPECT_TRUE(
      contains(complaint("network.hosts = {'A.test' = '192.0.2.1', 'a.test' = '192.0.2.2'}"),
               "a.test is given twice"));
}

TEST_F(Policies, DeepNestingIsAnErrorAndNoCrash) {
  std::string dotted;
  for (int i = 0; i < 400'000; ++i) dotted += "a.";
  EXPECT_TRUE(contains(complaint(dotted + "a = 1"), "dots"));
  EXPECT_TRUE(contains(complaint(dotted.substr(0, 3900) + "a = 1"), "nested"));
  EXPECT_TRUE(contains(complaint("a = " + std::string(100'000, '[')), "not valid TOML"));
  const auto stairs = [&](int lines, size_t dots) {
    std::string text = "a = ";
    for (int i = 0; i < lines; ++i) text += "{" + dotted.substr(0, 2 * dots) + "a = [\n";
    for (int i = 0; i < lines; ++i) text += "]}";
    return text;
  };
  EXPECT_TRUE(contains(complaint(stairs(120, 1900)), "dots"));
  EXPECT_TRUE(contains(complaint(stairs(30, 330)), "nested more"));
  EXPECT_TRUE(contains(complaint(stairs(3000, 140)), "nested value"));
}

TEST_F(Policies, TheDigestCoversMeaningAlone) {
  const std::string digest = policies::policy_digest(
      parse("[limits]\nmemory = '1G'\ntime = 90\n[files]\nread = ['a', 'b']"));
  EXPECT_EQ(
      policies::policy_digest(parse("# note\nfiles.read = ['./b/', 'a', 'a']\nfiles.mode = 'copy'\n"
                                    "limits = {time = '1m30s', memory = '1024MiB'}")),
      digest);
  EXPECT_EQ(
      policies::policy_digest(parse(
          R"({"files": {"read": ["b", "a"]}, "limits": {"time": "90s", "memory": 1073741824}})")),
      digest);
  // Approvals and scripts hold digests, so this value must never change.
  EXPECT_EQ(
      digest,
      sha256_hex("stockade policy 1\n"
                 R"({"files":{"read":["a","b"]},"limits":{"memory":"1GiB","time":"1m30s"}})"));
}

TEST_F(Policies, EveryKeyChangesTheDigestAndSurvivesTheTripToTheSupervisor) {
  const Words lines = {"confinement = 'auto'",
                       "limits.time = 'none'",
                       "limits.cpu_time = 1",
                       "limits.cpus = 1.5",
                       "limits.memory = '1G'",
                       "limits.processes = 9",
                       "limits.output = 9",
                       "limits.disk = '1G'",
                       "files.volumes = ['a:/b']",
                       "files.protect = ['a']",
                       "limits.on_memory = 'kill-process'",
                       "files.workspace = 'a:/b'",
                       "files.mode = 'none'",
                       "files.read = ['./~a:b']",
                       "files.read_if_present = ['~/a']",
                       "files.write = ['a:~/b']",
                       "files.copy = ['a']",
                       "files.caches = ['a']",
                       "files.hide = ['a/**']",
                       "files.hide_at_start = ['a/**']",
                       "process.user = 'root'",
                       "process.cwd = 'a'",
                       "process.env = {A = ''}",
                       "process.pass_env = ['A']",
                       "process.allow_syscalls = ['bpf']",
                       "process.deny_syscalls = ['bpf']",
                       "process.nested = true",
                       "network.allow = ['LocalHost.:80']"};
  std::set<std::string> digests = {policies::policy_digest({})};
  for (const std::string& line : lines) {
    const policies::Policy policy = parse(line);
    EXPECT_TRUE(digests.insert(policies::policy_digest(policy)).second) << line;
    EXPECT_EQ(policies::policy_digest(parse(to_json(policies::canonical_document(policy)))),
              policies::policy_digest(policy))
        << line;
  }
}

TEST_F(Policies, DamagedFilesAreAcceptedOrExplained) {
  std::mt19937 random(4);
  for (int i = 0; i < 3000; ++i) {
    std::string text(policies::shipped_policies()[i % policies::shipped_policies().size()].text);
    for (int edit = 0; edit < 3; ++edit) {
      text.replace(random() % text.size(), random() % 4, 1, "[]{}=\"'.,#\n\\0a\xff"[random() % 15]);
    }
    EXPECT_NE(complaint(text), "");
  }
}

TEST_F(Policies, ExtendsReplacesValuesAddsToListsAndTakesEachFileOnce) {
  write("base.toml", "limits = {time = 1, memory = '1G'}\nfiles.read = ['a']");
  write("sub/left.toml", "extends = ['../base.toml']\nlimits.time = 2\nfiles.read = ['b']");
  write("right.toml", "extends = ['base.toml', 'default']");
  const policies::Policy policy = load({"sub/left.toml", "right.toml"});
  EXPECT_EQ(policy.limits.time, 2s);
  EXPECT_EQ(policy.limits.memory, 1U << 30);
  EXPECT_EQ(policy.files.read.size(), 2U);
  EXPECT_TRUE(policy.process.pass_env.contains("TERM"));
  EXPECT_EQ(load({"strict", "toolchains"}).limits.time, 10min);

  write("base.toml", "extends = ['right.toml']");
  EXPECT_THROW(load({"right.toml"}), Error);
}

TEST_F(Policies, TheSyscallListNamesRealCallsOnceEach) {
  std::set<std::string> seen;
  for (const policies::SyscallGroup& group : policies::syscall_groups()) {
    for (const std::string_view name : split(group.names, ' ')) {
      EXPECT_TRUE(is_syscall_name(std::string(name))) << name;
      EXPECT_TRUE(seen.emplace(name).second) << name;
    }
  }
  for (const policies::SyscallGuard& guard : policies::syscall_guards()) {
    for (const std::string_view name : split(guard.names, ' ')) {
      EXPECT_TRUE(seen.contains(std::string(name))) << name;
    }
  }
}

TEST_F(Policies, PrebuiltFiltersAreThoseThatTheListCompilesTo) {
  for (size_t kind = 0; kind < policies::SyscallPolicy::kCommonKinds; ++kind) {
    const auto [common, watching] = policies::SyscallPolicy::common_kind(kind);
    const policies::SyscallPolicy policy(common.process, common.files);
    EXPECT_EQ(policy.kind(watching), kind);
    EXPECT_TRUE(std::ranges::equal(
        supervisor::prebuilt_filter(kind), sandbox::compile_filter(policy.rules(watching)),
        [](const sock_filter& a, const sock_filter& b) {
          return a.code == b.code && a.jt == b.jt && a.jf == b.jf && a.k == b.k;
        }));
  }
}

TEST_F(Policies, ALetterBeyondAsciiIsNoSpace) {
  for (const std::string letter : {"é", "љ", "ﻻ"}) {
    EXPECT_EQ(policies::parse_definition("a = \"\"\"\\\n" + letter + "\"\"\"", "p")["a"].text(),
              letter);
    EXPECT_THROW(policies::parse_definition(letter + "a = 1", "p"), Error);
  }
}

}  // namespace
}  // namespace stockade::test
