#include "policies/credential_shapes.h"

#include <re2/re2.h>

#include <algorithm>
#include <string_view>

#include "base/text.h"

namespace stockade::policies {
namespace {

// The names below are in lower case.
constexpr std::string_view kTemplateWords =
    "example examples sample template tmpl dist defaults schema";
constexpr std::string_view kSecretNames =
    ".envrc .flaskenv .dev.vars .netrc _netrc .git-credentials .pgpass .vault-token .dockercfg "
    "master.key credentials.toml credentials.tfrc.json id_rsa id_dsa id_ecdsa id_ed25519";
constexpr std::string_view kKeyStoreExtensions = "p12 pfx jks keystore ppk";
// Settings of package managers and clouds, which are hidden only if they hold a token.
constexpr std::string_view kSettingsNames =
    ".npmrc .yarnrc .yarnrc.yml .pypirc pip.conf pip.ini uv.toml auth.json auth.toml bunfig.toml "
    "settings.xml gradle.properties nuget.config .terraformrc .condarc .gemrc credentials "
    "credentials.json kubeconfig";
constexpr std::string_view kSettingsDirectories = ".docker .bundle .cargo .kube .aws";
// Files with these extensions, or with none, are read to see whether they are private keys.
constexpr std::string_view kKeyExtensions = "pem key priv private p8 pk8 asc crt txt json bak old";

std::string_view extension_of(std::string_view name) {
  const size_t dot = name.rfind('.');
  return dot == std::string_view::npos || dot == 0 ? std::string_view() : name.substr(dot + 1);
}

bool is_environment_file(const std::string& name) {
  static const RE2 shape(R"([#.]?\.env(?:rc)?(?:[#._~-].*)?|.+\.env|.*env\.local)", RE2::Latin1);
  static const RE2 source(R"(.*\.(?:[cm]?[jt]s|py|rb|md))", RE2::Latin1);
  if (name.find("env") == std::string::npos || !RE2::FullMatch(name, shape) ||
      RE2::FullMatch(name, source))
    return false;
  std::string words = name;
  std::ranges::replace_if(words, [](char c) { return c == '-' || c == '_'; }, '.');
  return std::ranges::none_of(split(words, '.'),
                              [](std::string_view word) { return is_among(word, kTemplateWords); });
}

bool is_secret_by_name(const std::string& name) {
  const bool is_public_store =
      name.starts_with("debug.") || name.find("trust") != std::string::npos;
  return is_environment_file(name) || is_among(name, kSecretNames) ||
         (is_among(extension_of(name), kKeyStoreExtensions) && !is_public_store);
}

}  // namespace

std::optional<CredentialTest> credential_test_for(const std::string& name,
                                                  const std::string& directory) {
  if (is_secret_by_name(name)) return CredentialTest::kAnything;
  if (is_among(name, kSettingsNames) ||
      (name.starts_with("config") && is_among(directory, kSettingsDirectories)))
    return CredentialTest::kTokenOrPrivateKey;
  const std::string_view extension = extension_of(name);
  if (extension.empty() || is_among(extension, kKeyExtensions) || name.starts_with("id_") ||
      name.find("key") != std::string::npos)
    return CredentialTest::kPrivateKey;
  return std::nullopt;
}

bool passes(CredentialTest test, const std::function<std::string(size_t limit)>& read) {
  constexpr size_t kLargestCredentialFile = 256 << 10;
  if (test == CredentialTest::kAnything) return true;
  const std::string text = read(kLargestCredentialFile);
  return has_private_key(text) || (test == CredentialTest::kTokenOrPrivateKey && has_token(text));
}

bool is_package_directory(std::string_view name) {
  return is_among(lower_case(name), "node_modules site-packages dist-packages __pycache__");
}

bool has_token(const std::string& text) {
  static const RE2 token(
      R"re((?i)(?:token|passw(?:or)?d|secret\w*|_auth|authident|"auth|api_?key|key-data)["']?[ \t]*(?:[=:>]|value=|[ \t]")[ \t]*["']?[^\s"'$<%{])re"
      R"re(|://[^/\s:@]*:[^/\s$%@][^/\s@]*@|"(?:\w+-(?:oauth|token)|bearer)"\s*:\s*\{\s*"|BUNDLE_\w+: "[^":/]+:[^"/]+")re",
      RE2::Latin1);
  return RE2::PartialMatch(text, token);
}

bool has_private_key(const std::string& text) {
  static const RE2 key(
      R"((?m)(?:^\s*|"private_?[kK]ey"\s*:\s*")-----BEGIN [A-Z0-9 ]*PRIVATE KEY|^AGE-SECRET-KEY-)",
      RE2::Latin1);
  return text.find("KEY") != std::string::npos && RE2::PartialMatch(text, key);
}

// As with "credential.helper = store --file .git/credentials".
bool is_git_credential_store(std::string_view name) {
  return name.find("credential") != std::string_view::npos;
}

bool is_git_setting(std::string_view name) {
  return name.starts_with("config") || name == "FETCH_HEAD";
}

bool has_password(const std::string& reflog) {
  static const RE2 password(R"(://[^/\s":@]*:[^/\s"]*@)", RE2::Latin1);
  return RE2::PartialMatch(reflog, password);
}

// In a URL with no password, a long user name is taken for a token.
std::string without_credentials(std::string settings) {
  static const RE2 in_url(R"((?i)(https?://)[^/\s"@]{16,}@|(://)[^/\s":@]*:[^/\s"]*@)",
                          RE2::Latin1);
  static const RE2 setting(
      R"((?im)(^|\])[ \t]*(?:extraheader|[\w-]*(?:pass|password|token))[ \t]*=.*$)"
      R"(|(^|\])[ \t]*helper[ \t]*=.*password=[^$\s].*$)",
      RE2::Latin1);
  static const RE2 in_proxy(R"((?i)(proxy[ \t]*=[ \t]*"?)[^/\s":@]*:[^/\s"]*@)", RE2::Latin1);
  RE2::GlobalReplace(&settings, in_proxy, R"(\1)");
  RE2::GlobalReplace(&settings, in_url, R"(\1\2)");
  RE2::GlobalReplace(&settings, setting, R"(\1\2)");
  return settings;
}

}  // namespace stockade::policies
