#include "tests/support/origin.h"

#include "base/json.h"
#include "base/os/sockets.h"
#include "base/text.h"

namespace stockade::test {
namespace {

constexpr const char* kMakeCertificates = R"(cd ../outside
  key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
  openssl req -x509 $key -subj /CN=root -keyout root.key -out root.pem -addext keyUsage=keyCertSign
  openssl req -x509 $key -subj /CN=site -keyout server.pem -out site.pem -CA root.pem -CAkey root.key \
    -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:api.test,DNS:other.test,DNS:api.openai.com,\
DNS:auth.openai.com,DNS:chatgpt.com,DNS:platform.claude.com,DNS:api.anthropic.com,IP:10.83.0.1
  cat site.pem >>server.pem)";

Value::Array lines_of(const std::string& path) {
  const std::string text = read_if_present(AT_FDCWD, path).value_or("");
  Value::Array lines;
  for (const std::string_view line : split(text, '\n')) lines.push_back(parse_json(line, path));
  return lines;
}

}  // namespace

void Sites::SetUp() {
  host(kMakeCertificates);
  configure("");
  start_server({"python3", "-B", world().sources + "/tests/servers/origin.py", outside_});
  const std::vector<std::string_view> ports = split(trim(servers_.back().await_output("\n")), ' ');
  http_port_ = ports.at(0);
  https_port_ = ports.at(1);
  proxy_port_ = ports.at(2);
  environment_.push_back(format("FORGE_TOKEN={}", kSecret));
}

void Sites::TearDown() {
  servers_.clear();
  Scratch::TearDown();
}

void Sites::start_server(const Words& command) {
  Launch server = launch(command);
  server.environment.push_back("PYTHONPATH=" + programs("python"));
  servers_.emplace_back(server).await_output("\n");
}

Words Sites::mapped(const Words& flags) const {
  return Words{"--host", "api.test=127.0.0.1",
               "--host", "other.test=127.0.0.1",
               "--time", "100",
               "--env",  "HTTP=http://api.test:" + http_port_,
               "--env",  "HTTPS=https://api.test:" + https_port_} +
         flags;
}

Words Sites::granted(const Words& flags) const {
  return mapped(Words{"--allow", "api.test:*"} + flags);
}

Words Sites::with_policy(const std::string& text, const Words& flags) const {
  write("../policy.toml", text);
  return granted(Words{"--policy", base_ + "/policy.toml"} + flags);
}

void Sites::configure(const std::string& text) const {
  write("../state/config.toml",
        format("[network]\nca_files = ['../outside/root.pem']\n{}\n", text));
}

std::string Sites::start_nginx() {
  const uint16_t port = local_address(listen_at({kLoopback4, 0}).get()).port;
  write("../outside/nginx.conf", format(R"(
    daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
    http {{
      access_log access.log; client_max_body_size 0;
      client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
      server {{
        listen 127.0.0.1:{} ssl http2; ssl_certificate server.pem; ssl_certificate_key server.pem;
        keepalive_requests 150;
        location /files/ {{ root .; autoindex on; }}
        location / {{ proxy_pass http://127.0.0.1:{}; proxy_buffering off; proxy_http_version 1.1; }}
      }}
    }})",
                                        port, http_port_));
  servers_.emplace_back(launch(
      {programs("debian/usr/sbin/nginx"), "-e", "stderr", "-p", outside_, "-c", "nginx.conf"}));
  EXPECT_TRUE(eventually([&] { return status_at(AT_FDCWD, outside_ + "/nginx.pid").has_value(); }));
  return format("https://api.test:{}", port);
}

Value::Array Sites::seen() const {
  return lines_of(outside_ + "/requests.jsonl");
}

Value::Array Sites::events(const std::string& type) const {
  Value::Array all = lines_of(
      format("{}/tasks/{}/journal.jsonl", records(), report({"show", "last"})["id"].text()));
  std::erase_if(all, [&](const Value& event) { return event["type"].text() != type; });
  return all;
}

std::string Sites::programs(const std::string& path) {
  return world().sources + "/.cache/programs/" + path;
}

Words Sites::with_python_clients(const Words& flags) {
  return flags + Words{"--read", programs("python") + ":/clients", "--env", "PYTHONPATH=/clients"};
}

testing::AssertionResult was_denied(const Outcome& outcome, const std::string& part) {
  for (const Value& denial : outcome.result["denied"].items()) {
    if (denial["kind"].text() == "network" && contains(denial["rule"].text(), part))
      return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "no denial for \"" << part << "\": " << outcome;
}

}  // namespace stockade::test
