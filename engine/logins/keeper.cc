#include "engine/logins/keeper.h"

#include <poll.h>
#include <spawn.h>
#include <sys/inotify.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <list>

#include "base/clock.h"
#include "base/os/process.h"
#include "engine/logins/login.h"
#include "engine/run/connections.h"
#include "engine/tasks/tasks.h"

namespace stockade::engine {
namespace {

constexpr int64_t kRetryAfter = 5 * kNanosecondsPerSecond;

class LoginKeeper {
 public:
  LoginKeeper(const Context& context, const std::vector<std::string>& names)
      : config_(policies::Config::load(context.home.config, *context.broker)),
        changes_(check(inotify_init1(IN_CLOEXEC | IN_NONBLOCK), "watch the logins")),
        timer_(check(timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC), "make a timer")) {
    for (const std::string& name : names)
      logins_.emplace_back(context, credential_named(name, config_));
    check(inotify_add_watch(changes_.get(), Login::directory_of(context).c_str(),
                            IN_MOVED_TO | IN_DELETE),
          "watch the logins");
  }

  // The timer is on the wall clock, so that it is due at once when a laptop wakes.
  void run(Channel& supervisor) {
    for (;;) {
      Secrets secrets = given_;
      int64_t due = INT64_MAX;
      for (const Login& login : logins_) due = std::min(due, look_at(login, secrets));
      if (secrets.by_name != given_.by_name) {
        protocol::send(supervisor, protocol::request::Renew{secrets.tokens, secrets.sealed()});
        if (!protocol::receive<protocol::reply::ChangeOutcome>(supervisor)) return;
        given_ = std::move(secrets);
      }
      const itimerspec time{.it_value = {due / kNanosecondsPerSecond, due % kNanosecondsPerSecond}};
      check(timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &time, nullptr), "set a timer");
      std::array<pollfd, 3> ready = {
          {{supervisor.fd(), POLLIN, 0}, {changes_.get(), POLLIN, 0}, {timer_.get(), POLLIN, 0}}};
      check(retry([&] { return poll(ready.data(), ready.size(), -1); }),
            "wait for a token to expire");
      if (ready[0].revents) return;
      for (std::array<char, 4096> events{};
           read(changes_.get(), events.data(), events.size()) > 0;) {
      }
    }
  }

 private:
  // Puts the login's token in `secrets`, or nothing if the user has signed out. Returns when to
  // look again.
  int64_t look_at(const Login& login, Secrets& secrets) const try {
    const policies::Credential& credential = login.credential();
    const Token token = login.stored() ? login.fresh_token() : Token{.file = "{}"};
    secrets.by_name[credential.name] = token.access;
    if (const auto provider = policies::Provider::built_in(credential.name))
      secrets.by_name[provider->secret_name()] = token.access;
    for (const auto& [name, provider] : config_.providers) {
      if (provider.credential == credential.name)
        secrets.by_name[provider.secret_name()] = token.access;
    }
    if (credential.is_claude_login) secrets.tokens[kClaudeTokenFile] = token.file;
    const int64_t now = now_nanoseconds();
    return token.renew_at.value_or(INT64_MAX) > now ? token.renew_at.value_or(INT64_MAX)
                                                    : now + kRetryAfter;
  } catch (const Error&) {
    return now_nanoseconds() +
           (6 * kRetryAfter);  // The network may be down. The provider tells the agent.
  }

  policies::Config config_;
  Fd changes_;
  Fd timer_;
  std::list<Login> logins_;
  Secrets given_;
};

}  // namespace

void start_login_keeper(const Context& context, const policies::Policy& policy,
                        const std::string& task) {
  if (policy.credentials.empty() && policy.providers.empty() && policy.providers_if_present.empty())
    return;
  const policies::Config config = policies::Config::load(context.home.config, *context.broker);
  const policies::NetworkConfig used = resolve_connections(context, policy, config);
  std::set<std::string> names = policy.credentials;
  for (const policies::Provider& provider : used.providers) names.insert(provider.credential);
  std::erase_if(names, [&](const auto& name) {
    return name.empty() || !credential_named(name, config).is_login();
  });
  if (names.empty()) return;
  std::vector<std::string> words = {sibling_program("stockade"), "login", "--quiet", "--keep-for",
                                    task};
  words.insert(words.end(), names.begin(), names.end());
  // This process may have threads. The command leaves the keeper in the background, and returns.
  pid_t pid = 0;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addclosefrom_np(&actions, kChannelFd);
  const int error =
      posix_spawn(&pid, words[0].c_str(), &actions, nullptr, exec_array(words).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw Error::from_errno(error, "start the keeper of a login");
  retry([&] { return waitpid(pid, nullptr, 0); });
}

void keep_logins_fresh(const Context& context, const std::string& task,
                       const std::vector<std::string>& names) {
  const Tasks tasks(context);
  if (const std::unique_ptr<Channel> supervisor = tasks.try_connect(tasks.find(task)))
    LoginKeeper(context, names).run(*supervisor);
}

}  // namespace stockade::engine
