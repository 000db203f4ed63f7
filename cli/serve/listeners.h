#pragma once

#include <string>
#include <vector>

#include "base/os/fd.h"
#include "policies/config.h"

// Opens the service's listening sockets, while the process still has the privilege to. Each
// function waits briefly for an address that a service which has just died still holds.
namespace stockade::cli {

// Anybody may connect to the socket, since the launcher identifies each peer afterwards.
Fd listen_on_unix_socket(const std::string& path);

struct TcpListener {
  std::vector<Fd> files;  // The socket, and with TLS the certificate chain and its key.
  std::string url;
  std::vector<std::string> hosts;  // The names and addresses that a request's Host may have.
  std::string endpoints;           // The content of engine::kServiceEndpoints.
};

// `text` is ADDRESS:PORT. Throws if it is not on the loopback and config.toml gives no certificate.
TcpListener listen_on_tcp(const std::string& text, const policies::Config& config);

}  // namespace stockade::cli
