#include "gateway/secrets/secret_scanner.h"

#include "gateway/refusal.h"
#include "policies/secret_shapes.h"

namespace stockade::gateway {
namespace {

Refusal holds(std::string_view kind) {
  return Refusal(format("the request holds {}", kind),
                 "--hide the file that has it; or set screen = false on the provider");
}

}  // namespace

void SecretScanner::check(const Value& document) const {
  if (document.is<std::string>()) {
    check_text(document.text());
  } else if (document.is<Value::Array>()) {
    for (const Value& item : document.items()) check(item);
  } else if (document.is<Object>()) {
    for (const auto& [key, value] : document.members()) {
      check_text(key);
      check(value);
    }
  }
}

void SecretScanner::check_text(std::string_view text) const {
  for (const std::string& secret : known_) {
    if (text.find(secret) != std::string_view::npos) throw holds("one of the task's secrets");
  }
  if (const auto kind = policies::secret_in(text, mark_))
    throw holds(format("what looks like {}", *kind));
}

}  // namespace stockade::gateway
