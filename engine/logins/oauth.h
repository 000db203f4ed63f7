#pragma once

#include <string>

#include "base/os/fd.h"
#include "engine/logins/login.h"

namespace stockade::engine {

// One sign-in with an authorization code and PKCE, as RFC 8252 has a program on the user's own
// machine do it.
class Authorization {
 public:
  // Listens on the loopback for the browser's return.
  Authorization(const Context& context, policies::OAuth oauth);

  std::string url() const;  // For the user's browser.
  int listener() const { return listener_.get(); }
  // Both return the code, or nothing if this is not the answer to url(). They throw if the server
  // says that it refused. The second takes the address at which a browser elsewhere has ended up.
  std::optional<std::string> accept_browser() const;
  std::optional<std::string> code_in(const std::string& address) const;
  Token redeem(const std::string& code) const;

 private:
  const Context& context_;
  policies::OAuth oauth_;
  std::string state_;
  std::string verifier_;
  Fd listener_;
};

Token refresh_token(const Context& context, const policies::OAuth& oauth, const Token& earlier);

}  // namespace stockade::engine
