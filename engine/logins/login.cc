#include "engine/logins/login.h"

#include <sys/file.h>

#include <algorithm>

#include "base/clock.h"
#include "base/json.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "engine/logins/claude_client.h"
#include "engine/logins/oauth.h"
#include "engine/workspace/plan_writer.h"

namespace stockade::engine {

// Claude Code refreshes only in a token's last five minutes.
void Token::set_lifetime(int64_t expiry) {
  constexpr int64_t kLongestLead = 240 * kNanosecondsPerSecond;
  expires = expiry;
  renew_at = expiry - std::clamp<int64_t>((expiry - now_nanoseconds()) / 3, 0, kLongestLead);
}

std::string Login::directory_of(const Context& context) {
  return join_path(context.home.local(), "logins");
}

Login::Login(const Context& context, policies::Credential credential)
    : context_(context), credential_(std::move(credential)) {
  if (context.service_user)
    throw Error(ErrorKind::kForbidden,
                format("{} is a login, which the service cannot use", credential_.name),
                "give the service a key");
  make_directories(directory_of(context), S_IRWXU);
  directory_ = open_at(AT_FDCWD, directory_of(context), O_RDONLY | O_DIRECTORY);
}

std::string Login::cure() const {
  if (credential_.is_claude_login) return "stockade login claude";
  return "stockade login " +
         (credential_.name == "chatgpt-subscription" ? "codex" : credential_.name);
}

Error Login::missing() const {
  return Error(format("you are not signed in to {}", credential_.name), cure());
}

std::optional<Token> Login::stored() const try {
  const std::string name = credential_.name + ".json";
  const std::optional<std::string> text = read_if_present(directory_.get(), name);
  if (!text) return std::nullopt;
  const Value table = parse_json(*text, name);
  return Token{table["access"].text(), table["refresh"].text(), table["file"].text(),
               table["expires"].maybe<int64_t>(), table["renew_at"].maybe<int64_t>()};
} catch (const Error& error) {
  throw error.at("the login " + credential_.name).with_cure(cure());
}

Token Login::fresh_token() const {
  const auto has_passed = [](std::optional<int64_t> time) {
    return time && *time <= now_nanoseconds();
  };
  std::optional<Token> token = stored();
  if (token && !has_passed(token->renew_at)) return *token;
  const Fd held = lock();
  token = stored();
  if (!token) throw missing();
  if (!has_passed(token->renew_at)) return *token;
  try {
    const DeferredSignals deferred;  // A new refresh token that is not saved ends the login.
    const Token renewed = credential_.oauth ? refresh_token(context_, *credential_.oauth, *token)
                                            : ask_claude_for_token(context_);
    if (has_passed(renewed.expires)) throw Error("the server gave no new token");
    save(renewed);
    return renewed;
  } catch (const Error& error) {
    if (!has_passed(token->expires)) return *token;
    throw error.at(format("the login {} has expired, and cannot be refreshed", credential_.name))
        .with_cure(cure());
  }
}

Fd Login::lock() const {
  Fd file =
      open_at(directory_.get(), credential_.name + ".lock", O_RDWR | O_CREAT, S_IRUSR | S_IWUSR);
  // The holder is idle while it waits for a server, which has a time limit of its own.
  stockade::lock(file.get(), LOCK_EX);
  return file;
}

void Login::save(const Token& token) const {
  replace_file_durably(directory_.get(), credential_.name + ".json",
                       to_json(Object{{"access", token.access},
                                      {"refresh", token.refresh},
                                      {"file", token.file},
                                      {"expires", token.expires},
                                      {"renew_at", token.renew_at}}));
}

bool Login::remove() const {
  const std::string name = credential_.name + ".json";
  const bool was_there = status_at(directory_.get(), name).has_value();
  remove_tree(directory_.get(), name);
  return was_there;
}

}  // namespace stockade::engine
