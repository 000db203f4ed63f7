// Planning a task and judging a policy, without a sandbox.

#include <functional>
#include <string>

#include "base/json.h"
#include "engine/policy/explain.h"
#include "engine/policy/resolve.h"
#include "engine/policy/validate.h"
#include "engine/run/exec.h"
#include "engine/run/host_findings.h"
#include "engine/run/run_plan.h"
#include "policies/credential_shapes.h"
#include "policies/document.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

using policies::CredentialTest;

class Planning : public Scratch {
 protected:
  Planning() {
    context_.caller = Caller::of_this_process();
    context_.caller.home = home_;
    context_.caller.directory = workspace_;
    context_.home = {state_, state_};
    context_.notify = [this](const engine::Notice& notice) { notices_ += notice.text + "\n"; };
  }

  static std::string failure_of(const std::function<void()>& action) {
    try {
      action();
    } catch (const Error& error) {
      return error.what();
    }
    return "no error";
  }

  std::string refusal_of(const engine::StartRequest& request) const {
    return failure_of([&] { engine::plan_task(context_, request); });
  }

  // Makes a harness that asks for a host, and returns its folder.
  std::string make_harness() const {
    host("mkdir " + outside_ + "/h");
    write(outside_ + "/h/agent.toml", "name = \"h\"\ncommand = [\"true\"]\n");
    write(outside_ + "/h/acceptance.toml", "require_verification = false\n");
    write(outside_ + "/h/policy.toml", "[network]\nallow = [\"granted.test\"]\n");
    return outside_ + "/h";
  }

  engine::Context context_;
  std::string notices_;
};

TEST_F(Planning, SettingsAreLaidOverFiles) {
  write(outside_ + "/p.toml",
        "[limits]\ntime = \"5m\"\n[files]\nhide = [\"a\"]\n[process.env]\nX = \"1\"\n");
  const policies::Policy policy = engine::resolve_policy(
      {{outside_ + "/p.toml"}, {{"limits.time", "9s"}, {"files.hide", "b"}, {"process.env", "X"}}},
      context_.caller);
  EXPECT_EQ(policy.limits.time, std::chrono::seconds(9));
  EXPECT_EQ(policy.files.hide, (std::set<std::string>{"a", "b"}));
  EXPECT_FALSE(policy.process.env.contains("X"));
  EXPECT_TRUE(policy.process.pass_env.contains("X"));
  EXPECT_TRUE(
      contains(refusal_of({.policy = {.settings = {{"limits.tim", "1s"}}}}), "no key limits.tim"));
}

TEST_F(Planning, ARequestThatContradictsItselfIsRefused) {
  EXPECT_TRUE(contains(refusal_of({}), "no command"));
  EXPECT_EQ(refusal_of({.detached = true}), "no error");
  EXPECT_TRUE(contains(refusal_of({.command = {"true"}, .input = "x"}), "for a harness"));
  EXPECT_TRUE(contains(refusal_of({.command = {"true"}, .checks = Words{" "}}), "--check"));
  EXPECT_TRUE(contains(refusal_of({.command = {"true"}, .name = "last"}), "newest task"));
  EXPECT_TRUE(contains(refusal_of({.command = {"true"}, .labels = {"=x"}}), "KEY=VALUE"));
  EXPECT_TRUE(contains(refusal_of({.command = {"true"}, .key = ""}), "is empty"));
  EXPECT_TRUE(contains(refusal_of({.command = {"true"}, .wants_terminal = true}), "detached"));
}

TEST_F(Planning, APlanMustHaveTheWantedDigestAndItsPaths) {
  engine::StartRequest request{.command = {"true"}};
  const std::string digest = engine::digest_policy(context_, {.paths = {"default"}});
  const auto failure = [&](const std::optional<std::string>& wanted) {
    return failure_of(
        [&] { engine::check_plan(context_, engine::plan_task(context_, request), wanted); });
  };
  EXPECT_EQ(failure(digest), "no error");
  request.policy.set("files.read", "absent");
  EXPECT_TRUE(contains(failure(digest), "the digest is"));
  EXPECT_TRUE(contains(failure({}), workspace_ + "/absent"));
}

TEST_F(Planning, AnUnapprovedHarnessIsRefusedOrLosesWhatItAsksFor) {
  bool has_read_input = false;
  engine::StartRequest request{.harness_path = make_harness(), .read_input = [&] {
                                 has_read_input = true;
                                 return "work";
                               }};
  EXPECT_TRUE(contains(refusal_of(request), "is not approved"));
  EXPECT_FALSE(has_read_input);

  request.is_unapproved = true;
  const engine::RunPlan plan = engine::plan_task(context_, request);
  EXPECT_TRUE(plan.policy.network.allow.empty());
  EXPECT_TRUE(plan.policy.files.hide.contains(*request.harness_path));
  EXPECT_EQ(plan.request.harness.value().input, "work");
  EXPECT_TRUE(contains(notices_, "granted.test"));
}

TEST_F(Planning, ValidationReturnsWarningsAndWhatNeedsApproval) {
  const engine::ValidateResult result = engine::validate_policy(
      context_, {.paths = {make_harness()}, .policy = {.settings = {{"files.read", "absent"}}}});
  ASSERT_TRUE(result.harness);
  EXPECT_FALSE(result.harness->is_runnable);
  EXPECT_TRUE(contains(result.harness->asks.at(0), "granted.test"));
  EXPECT_TRUE(contains(result.warnings.at(0).what(), "absent"));
  EXPECT_EQ(notices_, "");
}

TEST_F(Planning, ATargetIsExplainedByItsKind) {
  const auto verdict = [&](const std::string& target) {
    const engine::Explanation explanation = engine::explain_target(
        context_,
        {.policy = {.settings = {{"network.allow", "granted.test"}, {"files.hide", "secret"}}},
         .target = target});
    return explanation.kind + " " + explanation.to_value()["decision"].text();
  };
  EXPECT_EQ(verdict("granted.test"), "host allow");
  EXPECT_EQ(verdict("https://other.test/x"), "url deny");
  EXPECT_EQ(verdict("./plain"), "path allow");
  EXPECT_EQ(verdict("./secret/inner"), "path deny");
  EXPECT_EQ(verdict("kexec_load"), "syscall deny");
}

TEST_F(Planning, AnExecHasTheSettingsThatAPolicyWould) {
  const protocol::ExecRequest message = engine::exec_message_for({.cwd = "/a/./b/", .time = "2s"});
  EXPECT_EQ(message.cwd, "/a/b");
  EXPECT_EQ(message.time, std::chrono::seconds(2));
  EXPECT_TRUE(contains(failure_of([] { engine::exec_message_for({.time = "soon"}); }), "--time"));
}

TEST(HostFindings, TheRecordSaysWhatIsEnforced) {
  const engine::HostFindings found{.read = {{"/opt/tool"}},
                                   .read_if_present = {{"/a", "/b"}},
                                   .caches = {{"/cache", "~/.npm"}},
                                   .hide = {"/key"},
                                   .expose = {"/w/.env"},
                                   .create = {{"/etc/gitconfig", "found"}},
                                   .env = {{"TERMINFO", "/t"}},
                                   .service_endpoints = {"localhost:8080"}};
  policies::Policy enforced{.files = {.hide = {"own"}, .create = {{"/etc/gitconfig", "own"}}}};
  policies::Policy recorded = enforced;
  found.add_to(enforced);
  policies::merge_document(recorded, found.to_value(), "the record");
  EXPECT_EQ(to_json(policies::canonical_document(enforced)),
            to_json(policies::canonical_document(recorded)));
  EXPECT_EQ(enforced.files.hide, (std::set<std::string>{"/key", "own"}));
  EXPECT_EQ(enforced.files.create.at("/etc/gitconfig"), "found");
  EXPECT_EQ(enforced.network.deny.size(), 1U);
  EXPECT_TRUE(enforced.files.hide_by_user.empty());
  EXPECT_EQ(to_json(engine::HostFindings().to_value()), "{}");
}

TEST(CredentialShapes, ANameDecidesTheTest) {
  EXPECT_EQ(policies::credential_test_for(".env.production", "app"), CredentialTest::kAnything);
  EXPECT_EQ(policies::credential_test_for(".env.example", "app"), std::nullopt);
  EXPECT_EQ(policies::credential_test_for("config.json", ".docker"),
            CredentialTest::kTokenOrPrivateKey);
  EXPECT_EQ(policies::credential_test_for("config.json", "app"), CredentialTest::kPrivateKey);
  EXPECT_EQ(policies::credential_test_for("main.cc", "app"), std::nullopt);
}

TEST(CredentialShapes, AVariableIsNoTokenAndAUrlLosesItsPassword) {
  EXPECT_TRUE(policies::has_token("//registry.test/:_authToken=dummy"));
  EXPECT_FALSE(policies::has_token("//registry.test/:_authToken=${NPM_TOKEN}"));
  EXPECT_EQ(policies::without_credentials("url = https://me:dummy@git.test/r"),
            "url = https://git.test/r");
  EXPECT_EQ(policies::without_credentials("url = ssh://git@git.test/r"),
            "url = ssh://git@git.test/r");
}

}  // namespace
}  // namespace stockade::test
