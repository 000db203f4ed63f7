#pragma once

#include <array>
#include <string_view>
#include <utility>

// The host's paths that every task sees, and the paths of Stockade's own files within a task.
namespace stockade {

// The directories of / that hold the host's programs and libraries.
inline constexpr auto kSystemDirectories =
    std::to_array<const char*>({"usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32"});

// The entries of /etc that a task sees unchanged, because they have no place for a credential.
inline constexpr auto kEtcEntries = std::to_array<const char*>(
    {"alternatives", "ld.so.cache",                                      // Finding programs.
     "os-release", "debian_version", "localtime", "timezone",            // What host this is.
     "protocols", "services", "mime.types", "rpc", "ethertypes",         // Public tables.
     "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates",  // Trust.
     "pki/ca-trust", "pki/tls/certs", "crypto-policies",                 // The same, on Fedora.
     // Display.
     "fonts", "terminfo", "inputrc", "manpath.config", "groff", "R"});
// Entries of /etc with these prefixes are shown too. They are parts of packages, named by version.
inline constexpr auto kEtcPrefixes =
    std::to_array<std::string_view>({"java", "python3.", "chromium"});

// The entries of /etc in which installed tools look for their settings. A task gets copies, without
// credentials. Servers' settings are left out, as are those that make a login shell reset PATH.
inline constexpr std::string_view kToolSettings =
    // Languages and build tools.
    "ant bazel.bazelrc ccache.conf clang clojure gradle groovy julia luarocks maven mono "
    "ocamlfind.conf octave.conf openmpi perl php php.d php.ini python3 sbt scala tcltk "
    // Editors, debuggers and version control.
    "emacs gdb gdbinit gitattributes gitconfig jupyter mercurial nanorc screenrc tmux.conf vim "
    "vimrc "
    // Documents and graphics.
    "ImageMagick-6 ImageMagick-7 OpenCL asciidoc ghostscript glvnd libreoffice magic magic.mime "
    "mailcap matplotlibrc papersize sgml texmf vulkan xml "
    // Clients and system tools.
    "dpkg gnutls mke2fs.conf my.cnf mysql odbcinst.ini wgetrc "
    // The C library's settings, and what host this is.
    "gai.conf ld.so.conf ld.so.conf.d locale.alias netconfig networks shells "
    "alpine-release arch-release fedora-release lsb-release redhat-release system-release";

// The names and texts of the files that Stockade writes into every task's /etc.
inline constexpr auto kNetworkFiles = std::to_array<std::pair<const char*, const char*>>({
    {"hostname", "stockade\n"},
    {"hosts", "127.0.0.1 localhost stockade\n::1 localhost\n"},
    {"resolv.conf", "nameserver 127.0.0.1\n"},
});

// Where distributions keep their trusted CA certificates as one file.
inline constexpr auto kRootBundles =
    std::to_array<const char*>({"/etc/ssl/certs/ca-certificates.crt",
                                "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"});

// CA certificates for a task whose TLS the gateway inspects: the system's with Stockade's added,
// the added ones alone, and all of them as a Java key store.
inline constexpr const char* kAllRootsInside = "/run/stockade/roots.pem";
inline constexpr const char* kAddedRootsInside = "/run/stockade/added-roots.pem";
inline constexpr const char* kJavaRootsInside = "/run/stockade/cacerts";
// Holds a script for each of the policy's files.programs. It is put on the task's PATH.
inline constexpr const char* kProgramsInside = "/run/stockade/bin";

}  // namespace stockade
