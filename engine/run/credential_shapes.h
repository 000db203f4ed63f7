#pragma once

#include <cstdint>
#include <optional>
#include <string>

// Recognises credential files by their names and their text. Nothing here opens a file.
namespace stockade::engine {

// What a file must hold to count as a credential.
enum class CredentialTest : uint8_t { kAnything, kTokenOrPrivateKey, kPrivateKey };

// Returns the test for a file whose name, in lower case, is `name`, in a directory whose own name
// is `directory`. Returns nothing if a file of that name is never taken for a credential.
std::optional<CredentialTest> credential_test_for(const std::string& name,
                                                  const std::string& directory);

// A value that only names a variable, as ${NPM_TOKEN} does, is not a token.
bool has_token(const std::string& text);
bool has_private_key(const std::string& text);

// Returns git's settings, or one of its logs, without passwords and tokens.
std::string without_credentials(std::string settings);

}  // namespace stockade::engine
