#include "supervisor/planning.h"

#include <algorithm>

#include "base/path.h"
#include "base/system_paths.h"
#include "policies/syscall_policy.h"
#include "store/image_changes.h"
#include "supervisor/prebuilt_filters.h"

namespace stockade::supervisor {
namespace {

constexpr const char* kSystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

uint32_t ordinary(uint32_t id) {
  return id == 0 ? kUsualFirstUser : id;
}

sandbox::Filter filter_for(const protocol::LaunchSpec& spec, policies::Watching watching) {
  const policies::SyscallPolicy syscalls(spec.process, spec.files);
  const std::optional<size_t> kind = syscalls.kind(watching);
  return kind ? prebuilt_filter(*kind) : sandbox::compile_filter(syscalls.rules(watching));
}

// A value that the policy sets beats the caller's, which beats the image's, and then the default. A
// placeholder beats all.
std::vector<std::string> environment_for(const protocol::LaunchSpec& spec,
                                         const protocol::RunRequest& request,
                                         const sandbox::Plan& plan, const std::string& directory) {
  std::map<std::string, std::string> variables = {{"HOME", plan.home},
                                                  {"USER", plan.user_name},
                                                  {"LOGNAME", plan.user_name},
                                                  {"PWD", directory},
                                                  {"PATH", kSystemPath}};
  if (spec.container) {  // Docker sets none of these three.
    for (const char* name : {"USER", "LOGNAME", "PWD"}) variables.erase(name);
    if (!spec.container->hostname.empty()) variables["HOSTNAME"] = spec.container->hostname;
  }
  for (const std::string& entry :
       request.image ? request.image->environment : std::vector<std::string>()) {
    if (const size_t equals = entry.find('='); equals != std::string::npos)
      variables[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  for (const std::string& entry : request.passed_environment) {
    const std::string name = entry.substr(0, entry.find('='));
    if (spec.process.pass_env.contains(name)) variables[name] = entry.substr(name.size() + 1);
  }
  for (const auto& [name, value] : spec.process.env) variables[name] = value;
  for (const auto& [name, value] : spec.egress.placeholders) variables[name] = value;
  if (!spec.files.programs.empty())
    variables["PATH"] = format("{}:{}", kProgramsInside, variables["PATH"]);

  std::vector<std::string> environment;
  environment.reserve(variables.size());
  for (const auto& [name, value] : variables) environment.push_back(format("{}={}", name, value));
  return environment;
}

}  // namespace

Account account_for(const protocol::LaunchSpec& spec, const Caller& caller) {
  if (spec.process.user == "root") return {0, 0, "root", caller.home};
  return {ordinary(caller.uid), ordinary(caller.gid),
          caller.uid == 0 || caller.name.empty() ? kOrdinaryUser : caller.name, caller.home};
}

sandbox::Plan make_plan(const protocol::LaunchSpec& spec, const protocol::RunRequest& request,
                        const Account& account, std::optional<uint32_t> first_leased_id,
                        mode_t umask, policies::Watching watching) {
  sandbox::Identity identity{{account.uid, account.gid}, first_leased_id, account.groups};
  // An image needs the host's groups only for grants, and has its own meanings for their numbers.
  if (request.admitted && (!request.image || spec.files.shows_live_host()))
    identity.add_host_groups(request.caller.groups, request.caller.gid, !request.image);
  if (spec.container)
    std::ranges::copy(spec.container->groups, std::back_inserter(identity.groups));
  // The unpacker of images must be able to give files all that root in an image can.
  const bool unpacks = std::ranges::count(spec.files.volumes, store::kImageDraftVolume,
                                          &policies::PathGrant::path) > 0;
  return {.identity = std::move(identity),
          .user_name = account.name,
          .home = account.home,
          .filter = filter_for(spec, watching),
          .nested = spec.process.nested,
          .umask = spec.container ? 022 : umask,
          .has_dockers_root = request.image || unpacks,
          .writes_to_host = spec.files.writes_to_host(),
          .sudo = spec.process.sudo && request.image,
          .container = spec.container};
}

protocol::Command make_command(const protocol::LaunchSpec& spec,
                               const protocol::RunRequest& request, const sandbox::Plan& plan,
                               const std::string& workspace) {
  const std::string& start =
      request.image && !request.image->directory.empty() ? request.image->directory : workspace;
  const Caller inside{.home = plan.home, .directory = start.empty() ? plan.home : start};
  const std::string directory = inside.expand(spec.process.cwd);
  protocol::Command command{request.command, environment_for(spec, request, plan, directory),
                            directory, request.stdio, spec.setup};
  if (!command.arguments.empty() && command.arguments[0] == protocol::kAgentProgram)
    command.arguments[0] = protocol::kAgentPath;
  return command;
}

}  // namespace stockade::supervisor
