#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stockade::engine {

// Returns a variable's value, or nothing if it is not set.
using VariableLookup = std::function<std::optional<std::string>(const std::string& name)>;

// Substitutes $NAME, ${NAME} and the forms with :- :+ :? - + ?, as a compose file means them. "$$"
// is a dollar sign.
std::string interpolate(std::string_view text, const VariableLookup& look_up);

// Reads the clean text of a .env or an env_file. A value may use those before it, and `look_up`'s.
std::map<std::string, std::string> parse_env_file(std::string_view text, const std::string& name,
                                                  const VariableLookup& look_up);

// Splits a command into words as a shell would, expanding nothing.
std::vector<std::string> split_command(const std::string& command);

}  // namespace stockade::engine
