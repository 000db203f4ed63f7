#pragma once

#include <string>
#include <vector>

#include "base/value.h"

// Recognises the tokens in an agent's settings.
namespace stockade::engine {

// Judges a setting by its key and by its text. A text that only names a variable is no token. With
// `is_opaque`, as for a header or a variable, any long mix of letters and digits counts too.
bool is_token_setting(const std::string& key, const std::string& text, bool is_opaque);

// Returns the document without its tokens, and adds the key of each to `removed`.
Value without_tokens(const Value& document, std::vector<std::string>& removed);

// Puts the caller's variables in place of ${NAME}, ${NAME:-DEFAULT} and {env:NAME}.
std::string with_callers_variables(std::string text);

}  // namespace stockade::engine
