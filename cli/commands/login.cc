// The commands that sign in to a subscription or an OAuth server, and out again.

#include <poll.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/console.h"
#include "base/json.h"
#include "base/os/host_program.h"
#include "base/os/sibling_program.h"
#include "base/text.h"
#include "cli/commands/tables.h"
#include "cli/run/run.h"
#include "engine/agents/definition.h"
#include "engine/logins/claude_client.h"
#include "engine/logins/keeper.h"
#include "engine/logins/oauth.h"
#include "engine/run/connections.h"

namespace stockade::cli {
namespace {

policies::Credential login_named(const std::string& name, const engine::Context& context) {
  const policies::Config config = policies::Config::load(context.home.config, *context.broker);
  const bool is_own = config.credentials.contains(name) && config.credentials.at(name).is_login();
  std::string wanted = name;
  if (!is_own && engine::AgentDefinition::exists(name, context.home.config)) {
    wanted = engine::AgentDefinition::load(name, context.home.config).subscription;
    if (wanted.empty())
      throw Error(format("{} has no subscription that Stockade can use", name),
                  "set its provider's key");
  }
  policies::Credential credential = engine::credential_named(wanted, config);
  if (!credential.is_login())
    throw Error(format("the credential {} is no login", name),
                "give it an oauth table in " + config.path);
  return credential;
}

void open_browser(const std::string& url, const Caller& caller) {
  if ((environment_variable("DISPLAY") + environment_variable("WAYLAND_DISPLAY") +
       environment_variable("BROWSER"))
          .empty())
    return;
  run_quietly({"sh", "-c", R"("${BROWSER:-xdg-open}" "$0" >/dev/null &)", url}, whole_environment(),
              caller);
}

std::string await_code(const engine::Authorization& authorization) {
  constexpr int kLongestWaitMs = 15 * 60 * 1000;
  std::array<pollfd, 2> ready = {
      {{authorization.listener(), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}}};
  for (std::string typed;;) {
    if (check(retry([&] { return poll(ready.data(), ready.size(), kLongestWaitMs); }),
              "wait for the browser") == 0)
      throw Error("the browser did not come back in 15 minutes", "try again");
    if (ready[0].revents) {
      if (std::optional<std::string> code = authorization.accept_browser()) return *code;
    }
    if (!ready[1].revents) continue;
    std::array<char, 8192> bytes;
    const ssize_t count = read(STDIN_FILENO, bytes.data(), bytes.size());
    if (count <= 0) ready[1].fd = -1;
    if (count <= 0 || !typed.append(bytes.data(), count).ends_with('\n')) continue;
    if (std::optional<std::string> code = authorization.code_in(std::exchange(typed, {})))
      return *code;
    tell("that is not the address at which this login ended");
  }
}

// The command that started the task waits only until this process has forked.
int keep_in_background(const Invocation& invocation, const engine::Context& context) {
  if (check(fork(), "start the keeper of a login") != 0) return 0;
  setsid();
  mask_signals(SIG_SETMASK, {});
  const Fd nothing = open_at(AT_FDCWD, "/dev/null", O_RDWR);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    check(dup2(nothing.get(), fd), "leave the caller's streams");
  engine::keep_logins_fresh(context, invocation.value("--keep-for").value(), invocation.operands);
  return 0;
}

int login_command(const Invocation& invocation, const engine::Context& context) {
  if (invocation.has("--keep-for")) return keep_in_background(invocation, context);
  if (invocation.operands.size() > 1)
    throw Error("there are too many names", "sign in to one at a time");
  const engine::Login login(context, login_named(invocation.operands[0], context));
  if (const std::optional<policies::OAuth>& oauth = login.credential().oauth) {
    const engine::Authorization authorization(context, *oauth);
    write_all(STDERR_FILENO, format("Sign in at this address:\n\n{}\n\nIf your browser is on "
                                    "another machine, paste the address at which it ends up.\n",
                                    printable(authorization.url())));
    open_browser(authorization.url(), context.caller);
    const engine::Token token = authorization.redeem(await_code(authorization));
    const Fd held = login.lock();
    login.save(token);
  } else {
    const Fd held = login.lock();
    Invocation plain = invocation;
    plain.json = false;
    if (const int code =
            run_plan(plain, context, [&] { return engine::plan_claude_login(context); }, false))
      return code;
    login.save(engine::ask_claude_for_token(context));
  }
  if (invocation.json)
    print(to_indented_json(Object{{"login", login.credential().name}, {"signed_in", true}}));
  if (!invocation.quiet) tell("signed in to " + login.credential().name);
  return 0;
}

int logout_command(const Invocation& invocation, const engine::Context& context) {
  const engine::Login login(context, login_named(invocation.operands[0], context));
  const Fd held = login.lock();
  const bool was_signed_in = login.remove();
  if (was_signed_in && login.credential().is_claude_login) engine::sign_claude_out(context);
  if (invocation.json)
    print(to_indented_json(Object{{"login", login.credential().name}, {"signed_in", false}}));
  if (!invocation.quiet)
    tell(format("{} {}", was_signed_in ? "signed out of" : "you were not signed in to",
                login.credential().name));
  return 0;
}

}  // namespace

std::vector<Subcommand> login_commands() {
  return {
      {.name = "login",
       .usage = "NAME",
       .help = "Sign in to an agent's subscription, or to a credential's OAuth server",
       .act = login_command,
       .least_operands = 1,
       .most_operands = kMany,
       .options = {{"--keep-for", "ID", "Keep a live task's tokens fresh, as run does by itself"}},
       .group = Subcommand::Group::kAgents,
       .example = "stockade login codex"},
      {.name = "logout",
       .usage = "NAME",
       .help = "Forget a login, and take it from the tasks that have it",
       .act = logout_command,
       .least_operands = 1,
       .most_operands = 1,
       .group = Subcommand::Group::kAgents,
       .example = "stockade logout codex"}};
}

}  // namespace stockade::cli
