#pragma once

#include <array>
#include <string_view>
#include <utility>

// The host's paths that every task sees, and Stockade's own within a task.
namespace stockade {

inline constexpr auto kSystemDirectories =
    std::to_array<const char*>({"usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32"});

// What ordinary programs need of /etc. The rest is left out, readable or not: package managers'
// settings and the like often hold a token.
inline constexpr auto kEtcEntries = std::to_array<const char*>({
    "alternatives",    "ld.so.cache",  // Finding programs.
    "os-release",      "debian_version", "localtime",
    "timezone",                                         // What host this is.
    "protocols",       "services",       "mime.types",  // Public tables.
    "ssl/certs",       "ssl/cert.pem",   "ssl/openssl.cnf",
    "ca-certificates",                                       // Trust.
    "pki/ca-trust",    "pki/tls/certs",  "crypto-policies",  // The same, on Fedora.
    "fonts",           "terminfo",       "inputrc",
    "manpath.config",  "groff",          "R",  // Display.
});
// Packages that keep part of themselves in /etc, under a name with their version.
inline constexpr auto kEtcPrefixes =
    std::to_array<std::string_view>({"java", "python3.", "chromium"});

// In every task's /etc.
inline constexpr auto kNetworkFiles = std::to_array<std::pair<const char*, const char*>>({
    {"hostname", "stockade\n"},
    {"hosts", "127.0.0.1 localhost stockade\n::1 localhost\n"},
    {"resolv.conf", "nameserver 127.0.0.1\n"},
});

// Where distributions keep the trusted roots as one file.
inline constexpr auto kRootBundles =
    std::to_array<const char*>({"/etc/ssl/certs/ca-certificates.crt",
                                "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"});

inline constexpr const char* kAllRootsInside = "/run/stockade/roots.pem";
inline constexpr const char* kAddedRootsInside = "/run/stockade/added-roots.pem";
inline constexpr const char* kJavaRootsInside = "/run/stockade/cacerts";
inline constexpr const char* kProgramsInside = "/run/stockade/bin";

}  // namespace stockade
