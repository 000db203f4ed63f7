#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/os/fd.h"
#include "engine/context.h"
#include "policies/network/connections.h"

namespace stockade::engine {

// Where Claude Code reads its token, inside a task.
inline constexpr const char* kClaudeTokenFile = "~/.claude/.credentials.json";

struct Token {
  std::string access;
  std::string refresh;  // Empty if the server gave none, or only the provider's own client has it.
  std::string file;     // The text of kClaudeTokenFile, less the refresh token.
  std::optional<int64_t> expires;  // These two are in nanoseconds since 1970.
  std::optional<int64_t> renew_at;

  void set_lifetime(int64_t expiry);  // Sets both times.
};

// One login of the caller's, which is a file in the state directory. A refresh token may work only
// once, so every refresh is made under a lock, by whichever process first needs it.
class Login {
 public:
  // Throws for a caller of the service.
  Login(const Context& context, policies::Credential credential);

  const policies::Credential& credential() const { return credential_; }
  static std::string directory_of(const Context& context);
  std::optional<Token> stored() const;
  // Returns the stored token, refreshed first if that is due. If the refresh fails, a token that
  // has not expired is returned all the same. Otherwise this throws.
  Token fresh_token() const;

  Fd lock() const;  // Hold this to call the next two.
  void save(const Token& token) const;
  bool remove() const;  // Returns false if there was none.

 private:
  Error missing() const;
  std::string cure() const;

  const Context& context_;
  policies::Credential credential_;
  Fd directory_;
};

}  // namespace stockade::engine
