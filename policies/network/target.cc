#include "policies/network/target.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"

namespace stockade::policies {
namespace {

constexpr size_t kLongestName = 253;
constexpr size_t kLongestLabel = 63;

// Resolvers read "0x7f.1" as an address, so no name may end in a number.
bool is_name(std::string_view name) {
  const std::vector<std::string_view> labels = split(name, '.');
  if (labels.empty() || name.size() > kLongestName || join(labels, ".") != name) return false;
  if (labels.back().starts_with("0x") ||
      labels.back().find_first_not_of("0123456789") == std::string_view::npos)
    return false;
  return std::ranges::all_of(labels, [](std::string_view label) {
    return label.size() <= kLongestLabel &&
           label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") ==
               std::string_view::npos;
  });
}

struct Written {
  std::string_view host;
  std::optional<std::string_view> ports;
};

Written cut_at_port(std::string_view text) {
  const size_t colon = text.rfind(':');
  Written written{text};
  if (colon != std::string_view::npos &&
      (text.find(':') == colon || text.substr(0, colon).ends_with(']')))
    written = {text.substr(0, colon), text.substr(colon + 1)};
  if (written.host.starts_with('[') && written.host.ends_with(']'))
    written.host = written.host.substr(1, written.host.size() - 2);
  return written;
}

Target parse_hosts(std::string_view text) {
  if (text == "*") return {"*"};
  const bool is_wild = text.starts_with("*.");
  const std::optional<std::string> host = normal_host(text.substr(is_wild ? 2 : 0));
  if (host && !Address::parse(*host)) return {(is_wild ? "*." : "") + *host};
  if (const std::optional<Range> range = Range::parse(text)) {
    return normal_host(range->text()) == kLocalhost ? Target{kLocalhost} : Target{"", *range};
  }
  const std::optional<std::string> meant = normal_host(text.substr(0, text.find('/')));
  if (meant && !Address::parse(*meant) && meant != kLocalhost)
    throw Error(format("\"{}\" is not a host", text),
                format("write {}; network.rules takes paths", *meant));
  throw Error(format("\"{}\" is not a host", text),
              "write a name in ASCII, *.NAME, *, an address or ADDRESS/BITS, and no path");
}

// Returns the grant that a URL needs, for an error's cure. The result never has the URL's password,
// and has a port unless the URL is for the web.
std::string grant_for(std::string_view scheme, std::string_view rest) {
  try {
    const Url url = Url::parse(format("http://{}", rest));
    if (url.port != 80 || is_among(scheme, "http https ws wss git+https")) return url.authority();
    return host_and_port(url.host, scheme.ends_with("ssh") ? "22" : "PORT");
  } catch (const Error&) {
    return "its HOST or HOST:PORT";
  }
}

void refuse_url(std::string_view text) {
  if (const size_t end = text.find("://"); end != std::string_view::npos)
    throw Error("a URL is not a host",
                format("write {}; network.rules takes paths",
                       grant_for(lower_case(text.substr(0, end)), text.substr(end + 3))));
  if (const size_t at = text.rfind('@'); at != std::string_view::npos)
    throw Error("a host has no user",
                format("for SSH, write {}", grant_for("ssh", text.substr(0, text.find(':', at)))));
}

}  // namespace

std::optional<std::string> normal_host(std::string_view text) {
  if (const std::optional<Address> address = Address::parse(text))
    return *address == kLoopback4 || *address == kLoopback6 ? kLocalhost : address->text();
  if (text.ends_with('.')) text.remove_suffix(1);
  std::string name = lower_case(text);
  return is_name(name) ? std::optional(std::move(name)) : std::nullopt;
}

std::string Endpoint::text() const {
  return host_and_port(host, port == 80 || port == 443 ? "" : std::to_string(port));
}

uint16_t parse_port(std::string_view text) {
  const uint16_t port = parse_number<uint16_t>(text).value_or(0);
  if (port == 0)
    throw Error(format("\"{}\" is no valid port", text), "write a port from 1 to 65535");
  return port;
}

Target Target::parse(std::string_view text) {
  refuse_url(text);
  const auto [host, ports] = cut_at_port(text);
  Target target = parse_hosts(host);
  if (!ports || ports == "*") return target;
  const size_t dash = ports->find('-');
  target.first_port = parse_port(ports->substr(0, dash));
  target.last_port = parse_port(dash == std::string_view::npos ? *ports : ports->substr(dash + 1));
  if (target.last_port < target.first_port)
    throw Error(format("the ports \"{}\" run backwards", *ports), "put the lower first");
  return target;
}

std::vector<Target> Target::parse_grant(std::string_view text) {
  const Target target = parse(text);
  if (cut_at_port(text).ports) return {target};
  return {{target.name, target.range, 80, 80}, {target.name, target.range, 443, 443}};
}

bool Target::has_host(const std::string& host) const {
  const std::optional<Address> address = Address::parse(host);
  if (name == "*") return address ? is_public(*address) : host != kLocalhost;
  if (name.starts_with('*')) return host.ends_with(name.substr(1));
  return address ? has_address(*address) : host == name;
}

bool Target::has_address(const Address& address) const {
  if (name == kLocalhost) return address == kLoopback4 || address == kLoopback6;
  return name.empty() && range.contains(address);
}

bool Target::includes(const Target& other) const {
  if (other.first_port < first_port || other.last_port > last_port) return false;
  if (!other.name.empty())
    return name == other.name || (name.starts_with('*') && has_host(other.name));
  // A wide range is not meant for the private ones within it.
  const bool is_other_public = is_public(other.range);
  return name == "*" ? is_other_public
                     : name.empty() && range.contains(other.range) &&
                           (is_other_public || !is_public(range));
}

bool Target::overlaps(const Target& other) const {
  const auto holds = [](const Target& one, const Target& two) {
    return one.has_host(two.name.empty() ? two.range.first.text() : two.name);
  };
  return first_port <= other.last_port && other.first_port <= last_port &&
         (holds(*this, other) || holds(other, *this));
}

std::string Target::host_text() const {
  return name.empty() ? range.text() : name;
}

std::string Target::text() const {
  return host_and_port(host_text(), has_every_port() ? "*"
                                    : first_port == last_port
                                        ? std::to_string(first_port)
                                        : format("{}-{}", first_port, last_port));
}

}  // namespace stockade::policies
