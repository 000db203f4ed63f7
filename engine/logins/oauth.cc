#include "engine/logins/oauth.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/clock.h"
#include "base/digest.h"
#include "base/http/writer.h"
#include "base/json.h"
#include "base/os/host_program.h"
#include "base/system_paths.h"
#include "base/text.h"
#include "engine/run/connections.h"

namespace stockade::engine {
namespace {

using FormFields = std::map<std::string, std::string>;

std::string form_text(const FormFields& fields) {
  std::vector<std::string> pairs;
  for (const auto& [name, value] : fields) {
    if (!value.empty()) pairs.push_back(format("{}={}", name, percent_encoded(value)));
  }
  return join(pairs, "&");
}

std::string url_base64(std::string_view bytes) {
  std::string text = base64(bytes);
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  std::erase(text, '=');
  return text;
}

// Curl does the TLS, which this static program has none of. The token and the proxy's password
// reach it in a file, since anybody can read a command line.
ProgramOutcome post_form(const Context& context, const std::string& url, const FormFields& fields) {
  const policies::Config config = policies::Config::load(context.home.config, *context.broker);
  std::string roots = added_roots(context, config);
  for (const char* bundle : kRootBundles) roots += read_if_present(AT_FDCWD, bundle).value_or("");
  const Fd trusted = sealed_file("roots", roots);
  std::string options;
  for (const auto& [name, value] :
       FormFields{{"url", url},
                  {"data-raw", form_text(fields)},
                  {"header", "Accept: application/json"},
                  {"cacert", proc_path(trusted.get())},
                  {"proxy", proxy_url(config)},
                  {"noproxy", "localhost,127.0.0.1,::1," + no_proxy_list()}})
    options += format("{} = {}\n", name, to_json(value));
  const Fd file = sealed_file("options", options);
  const Caller& caller = context.caller;
  return HostProgram{{"curl", "-q", "-sS", "--stderr", "-", "--max-time", "30", "--max-filesize",
                      "1M", "--config", proc_path(file.get())},
                     {"PATH=/usr/bin:/bin:/usr/local/bin"},
                     "/",
                     caller.uid,
                     caller.gid,
                     caller.groups,
                     true,
                     [&] {
                       for (const int fd : {trusted.get(), file.get()})
                         check(fcntl(fd, F_SETFD, 0), "pass on a file");
                     }}
      .run();
}

Token request_token(const Context& context, const policies::OAuth& oauth, FormFields fields) {
  fields["client_id"] = oauth.client_id;
  const ProgramOutcome outcome = post_form(context, oauth.token_url, fields);
  if (outcome.code == 127) throw Error("a login needs curl", "install it");
  if (outcome.code != 0)
    throw Error(std::string(trim(outcome.output)).substr(0, 300),
                "check the network, and try again");
  const Value answer = parse_json(outcome.output, "the answer of " + oauth.token_url);
  if (!answer.is<Object>() || !answer["access_token"].is<std::string>())
    throw Error(format("{} gave no token: {}", oauth.token_url,
                       to_json(answer.is<Object>() ? answer["error"] : Value()).substr(0, 300)),
                "sign in again");
  Token token{answer["access_token"].text()};
  if (const Value* refresh = answer.find("refresh_token"); refresh && !refresh->is_null())
    token.refresh = refresh->text();
  if (const Value* seconds = answer.find("expires_in"); seconds && !seconds->is_null()) {
    const double given = seconds->is<std::string>()
                             ? parse_number<double>(seconds->text()).value_or(0)
                             : seconds->number();
    token.set_lifetime(now_nanoseconds() +
                       static_cast<int64_t>(std::clamp(given, 0.0, 1e9) * kNanosecondsPerSecond));
  }
  return token;
}

}  // namespace

Authorization::Authorization(const Context& context, policies::OAuth oauth)
    : context_(context),
      oauth_(std::move(oauth)),
      state_(url_base64(random_bytes(32))),
      verifier_(url_base64(random_bytes(64))) {
  const bool is_any_port = oauth_.redirect_url.empty();
  try {
    listener_ =
        listen_at({kLoopback4, is_any_port ? uint16_t{0} : Url::parse(oauth_.redirect_url).port});
  } catch (const Error& error) {
    throw error.at("the login's redirect_url")
        .with_cure("end the other login that is using that port");
  }
  if (is_any_port)
    oauth_.redirect_url =
        format("http://127.0.0.1:{}/callback", local_address(listener_.get()).port);
}

std::string Authorization::url() const {
  return oauth_.authorize_url + (oauth_.authorize_url.find('?') == std::string::npos ? "?" : "&") +
         form_text({{"response_type", "code"},
                    {"client_id", oauth_.client_id},
                    {"redirect_uri", oauth_.redirect_url},
                    {"scope", oauth_.scope},
                    {"state", state_},
                    {"code_challenge", url_base64(from_hex(sha256_hex(verifier_)).value())},
                    {"code_challenge_method", "S256"}});
}

std::optional<std::string> Authorization::code_in(const std::string& address) const {
  FormFields fields;
  const std::string query = address.substr(0, address.find('#')).substr(address.find('?') + 1);
  for (const std::string_view pair : split(trim(query), '&'))
    fields[std::string(pair.substr(0, pair.find('=')))] =
        percent_decoded(pair.substr(pair.find('=') + 1));
  if (fields["state"] != state_) return std::nullopt;
  if (fields["code"].empty())
    throw Error(
        format("the server refused the login: {} {}", fields["error"], fields["error_description"]),
        "try again");
  return fields["code"];
}

// A browser opens connections that it never uses, so none is waited on for long.
std::optional<std::string> Authorization::accept_browser() const {
  const Fd browser(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  pollfd ready{browser.get(), POLLIN, 0};
  std::array<char, 16384> request{};
  if (!browser || poll(&ready, 1, 2000) != 1 ||
      read(browser.get(), request.data(), request.size() - 1) <= 0)
    return std::nullopt;
  const std::vector<std::string_view> words = split(request.data(), ' ');
  std::optional<std::string> code =
      words.size() > 1 ? code_in(std::string(words[1])) : std::nullopt;
  const std::string page = code ? "Stockade has the answer. You can close this page.\n"
                                : "This is not the login that Stockade began.\n";
  http::Head head{.status = code ? 200 : 404, .length = page.size(), .has_body = true};
  head.set("Content-Type", "text/plain; charset=utf-8");
  const std::string reply = http::response_head(head, {.closes = true}) + page;
  send(browser.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
  return code;
}

Token Authorization::redeem(const std::string& code) const {
  return request_token(context_, oauth_,
                       {{"grant_type", "authorization_code"},
                        {"code", code},
                        {"redirect_uri", oauth_.redirect_url},
                        {"code_verifier", verifier_}});
}

Token refresh_token(const Context& context, const policies::OAuth& oauth, const Token& earlier) {
  if (earlier.refresh.empty()) throw Error("the server gave no refresh token");
  Token token = request_token(
      context, oauth, {{"grant_type", "refresh_token"}, {"refresh_token", earlier.refresh}});
  if (token.refresh.empty()) token.refresh = earlier.refresh;
  return token;
}

}  // namespace stockade::engine
