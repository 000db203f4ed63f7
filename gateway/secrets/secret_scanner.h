#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "base/value.h"

namespace stockade::gateway {

// Scans what is about to go to a provider for the task's own secrets, and for text shaped like a
// well-known kind of secret. It stops accidents only: encoded text gets past it.
class SecretScanner {
 public:
  // Is told the kind of each secret, the first time that the secret is masked.
  using OnMasked = std::function<void(std::string_view kind)>;

  // Text that contains `mark` is a placeholder, and no secret.
  SecretScanner(std::vector<std::string> known, std::string mark)
      : known_(std::move(known)), mark_(std::move(mark)) {}

  void set_known(std::vector<std::string> known) { known_ = std::move(known); }

  // Throws a Refusal that names the kind of secret found, and never quotes it.
  void check(std::string_view text) const;
  // Returns the request with a note in place of each secret, or nothing if it has none. What a
  // provider has signed or encrypted is left alone, as are pictures and documents in base64.
  std::optional<Value> masked(const Value& request, const OnMasked& on_masked) {
    return masked_part(request, false, on_masked);
  }

 private:
  std::optional<Value> masked_part(const Value& part, bool has_users_keys,
                                   const OnMasked& on_masked);
  std::optional<std::string> masked_text(std::string_view text, const OnMasked& on_masked);

  std::vector<std::string> known_;
  std::string mark_;
  // Hashes of texts. A conversation is sent again with each turn.
  std::unordered_set<size_t> clean_;
  std::unordered_set<size_t> reported_;
};

}  // namespace stockade::gateway
