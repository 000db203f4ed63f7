// The commands that give ordinary users a privileged supervisor.

#include <unistd.h>

#include "base/console.h"
#include "base/json.h"
#include "base/os/sibling_program.h"
#include "base/text.h"
#include "cli/commands/tables.h"
#include "cli/serve/listeners.h"
#include "engine/remote/admission.h"
#include "policies/units.h"
#include "protocol/service_jobs.h"

namespace stockade::cli {
namespace {

namespace launcher = protocol::launcher;

launcher::Ceilings ceilings_in(const Invocation& invocation) {
  const auto ceiling = [&](const char* flag, auto parse) -> std::optional<uint64_t> {
    const std::optional<std::string> text = invocation.value(flag);
    try {
      const std::optional<uint64_t> number = text ? parse(*text) : std::nullopt;
      if (text && !number) throw Error("a ceiling cannot be none", "give a large one");
      return number;
    } catch (const Error& error) {
      throw error.at(flag);
    }
  };
  return {ceiling("--tasks", policies::parse_count), ceiling("--processes", policies::parse_count),
          ceiling("--memory", policies::parse_size), ceiling("--disk", policies::parse_size)};
}

int setup_command(const Invocation& invocation, const engine::Context& context) {
  const std::string user = invocation.value("--user").value_or(std::to_string(context.caller.uid));
  const engine::SetupResult result = invocation.has("--remove")
                                         ? engine::remove_user(user)
                                         : engine::admit_user(user, ceilings_in(invocation));
  if (invocation.json) print(to_indented_json(result.to_value()));
  if (invocation.quiet) return 0;
  const std::string name = result.user.name.empty() ? user : result.user.name;
  if (!result.is_admitted) {
    tell(format("{} is no longer admitted; what their tasks stored stays in {}/{}", name,
                launcher::kUsualState, result.user.uid));
  } else if (result.has_systemd) {
    tell(format("{} is admitted; stockade doctor shows what their tasks now get", name));
  } else {
    tell(format("{} is admitted, but no systemd is here to start the launcher", name),
         "run stockade launcher as root, and keep it running");
  }
  return 0;
}

int launcher_command(const Invocation& invocation, const engine::Context& context) {
  if (getuid() != 0) throw Error(ErrorKind::kForbidden, "this needs root", "run it with sudo");
  const auto path_for = [&](const char* flag, const char* usual) {
    return context.caller.expand(invocation.value(flag).value_or(usual));
  };
  constexpr int kFirstOfSystemd = 3;
  launcher::Start start{
      .socket = path_for("--socket", launcher::kUsualSocket),
      .is_activated = environment_variable("LISTEN_PID") == std::to_string(getpid()),
      .state = path_for("--state", launcher::kUsualState)};
  const launcher::Ceilings ceilings = ceilings_in(invocation);
  std::vector<std::string> names = invocation.values("--user");
  if (names.empty() && !invocation.operands.empty())
    throw Error(format("\"{}\" is not expected here", invocation.operands[0]), "put --user first");
  names.insert(names.end(), invocation.operands.begin(), invocation.operands.end());
  for (const std::string& name : names) start.users[engine::user_to_admit(name).uid] = ceilings;
  if (start.users.empty() && ceilings != launcher::Ceilings())
    throw Error("a ceiling here is for each --user", "name one, or give it to stockade setup");
  start.listener =
      start.is_activated ? duplicate(kFirstOfSystemd) : listen_on_unix_socket(start.socket);
  if (invocation.json) start.announcement = to_json(Object{{"socket", start.socket}}) + "\n";
  if (!invocation.quiet) start.notice = "launching at " + start.socket;
  auto [ours, theirs] = make_socket_pair();
  Channel program(std::move(ours));
  protocol::send(program, start);
  return SiblingProgram(protocol::kLauncherProgram).execute(theirs.get(), {});
}

std::vector<Option> with_ceilings(std::vector<Option> options) {
  options.insert(options.end(),
                 {{"--tasks", "COUNT", "The most live tasks of a user's (default 1000)"},
                  {"--processes", "COUNT", "The most processes in all of them (default 32768)"},
                  {"--memory", "SIZE", "Their most memory (default 4/5 of the host's)"},
                  {"--disk", "SIZE", "The most that they store (default half of the disk)"}});
  return options;
}

}  // namespace

std::vector<Subcommand> launcher_commands() {
  return {
      {.name = "setup",
       .usage = "[OPTIONS]",
       .help = "As root: give a user's tasks every layer, with no sudo",
       .act = setup_command,
       .options = with_ceilings({{"--user", "NAME", "By default, the user behind sudo"},
                                 {"--remove", "", "Admit that user no longer"}}),
       .group = Subcommand::Group::kHosting,
       .example = "stockade setup\nstockade setup --user ann --memory 16G"},
      {.name = "launcher",
       .usage = "[OPTIONS] [--user NAME...]",
       .help = "As root: start admitted users' tasks, where no systemd does",
       .act = launcher_command,
       .most_operands = kMany,
       .options = with_ceilings(
           {{"--socket", "PATH", "In place of the usual socket; users set STOCKADE_LAUNCHER"},
            {"--state", "DIRECTORY", "In place of /var/lib/stockade"},
            {"--user", "NAME", "Admit that name or uid, in place of setup's users; repeatable"}}),
       .group = Subcommand::Group::kHosting,
       .example = "stockade launcher --socket /run/launcher.sock --state /srv/tasks --user ann"},
  };
}

}  // namespace stockade::cli
