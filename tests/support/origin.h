#pragma once

#include <list>

#include "tests/support/fixture.h"

namespace stockade::test {

inline constexpr const char* kSecret = "dummy-secret-0f3a9c71d2";

// A scratch directory, and tests/servers/origin.py as api.test and other.test, under an authority
// that config.toml trusts. In a task's script, $HTTP and $HTTPS are api.test's URLs.
class Sites : public Scratch {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Maps both names, and grants api.test on every port.
  Words granted(const Words& flags = {}) const;
  Words mapped(const Words& flags = {}) const;
  Words with_policy(const std::string& text, const Words& flags = {}) const;
  void configure(const std::string& text) const;

  // Serves a directory, and passes the rest on to the site. Returns its URL.
  std::string start_nginx();
  void start_server(const Words& command);  // Returns once it has printed a line.

  Value::Array seen() const;                           // The requests that reached the site.
  Value::Array events(const std::string& type) const;  // Of the last task's journal.
  static std::string programs(const std::string& path);
  static Words with_python_clients(const Words& flags);

  std::string http_port_;
  std::string https_port_;
  std::string proxy_port_;

 private:
  std::list<Child> servers_;
};

// The first of the result's denials whose rule holds `part`.
testing::AssertionResult was_denied(const Outcome& outcome, const std::string& part);

}  // namespace stockade::test
