#include "cli/commands/serve_actions.h"

namespace stockade::cli {
namespace {

std::vector<Subcommand> verbs_that_serve() {
  return {
      {"serve",
       "[OPTIONS]",
       "Serve tasks over HTTP and MCP, with a console",
       command::serve,
       0,
       0,
       {{"--listen", "ADDRESS:PORT", "Also there; with TLS unless it is the loopback"},
        {"--socket", "PATH", "In place of the usual socket"},
        {"--confinement", "require|auto", "For every task"}}},
      {"token", "CALLER | withdraw CALLER",
       "Print a new token for a caller of the service, or withdraw all of its", command::token, 1,
       2},
      {"mcp",
       "[OPTIONS]",
       "Serve approved harnesses, a shell and files over MCP, on stdio",
       command::mcp,
       0,
       0,
       {},
       true},
  };
}

}  // namespace

std::vector<Subcommand> serve_commands() {
  return joined({verbs_that_serve()});
}

}  // namespace stockade::cli
