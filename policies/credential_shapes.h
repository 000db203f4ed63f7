#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

// Recognises credential files by their names and their text. Nothing here opens a file.
namespace stockade::policies {

// What a file must hold to count as a credential.
enum class CredentialTest : uint8_t { kAnything, kTokenOrPrivateKey, kPrivateKey };

// Returns the test for a file whose name, in lower case, is `name`, in a directory whose own name
// is `directory`. Returns nothing if a file of that name is never taken for a credential.
std::optional<CredentialTest> credential_test_for(const std::string& name,
                                                  const std::string& directory);

// `read` returns the file's text, or "" if it has more bytes than `limit`.
bool passes(CredentialTest test, const std::function<std::string(size_t limit)>& read);
// Installed packages ship keys for their own tests, and break without their files.
bool is_package_directory(std::string_view name);

// A value that only names a variable, as ${NPM_TOKEN} does, is not a token.
bool has_token(const std::string& text);
bool has_private_key(const std::string& text);

// These two judge the name of a file in a repository's own directory.
bool is_git_credential_store(std::string_view name);
bool is_git_setting(std::string_view name);
bool has_password(const std::string& reflog);  // `git pull URL` writes its arguments there.
// Returns git's settings, or one of its logs, without passwords and tokens.
std::string without_credentials(std::string settings);

}  // namespace stockade::policies
