#include "engine/remote/admission.h"

#include <unistd.h>

#include "base/json.h"
#include "base/os/host_program.h"
#include "base/os/tree.h"
#include "base/os/unmapped_ids.h"
#include "base/text.h"

namespace stockade::engine {
namespace {

SetupResult begin_setup(const std::string& name) {
  if (getuid() != 0) throw Error(ErrorKind::kForbidden, "this needs root", "run it with sudo");
  return {user_to_admit(name), false, access("/run/systemd/system", F_OK) == 0};
}

// Anybody may read it, so that a command can tell a launcher that has stopped from none.
Fd open_admitted_users() {
  const mode_t usual = umask(022);
  make_directories(protocol::launcher::kAdmittedUsers, 0755);
  umask(usual);
  return open_at(AT_FDCWD, protocol::launcher::kAdmittedUsers, O_RDONLY | O_DIRECTORY);
}

void run_systemctl(const std::vector<std::string>& arguments) {
  std::vector<std::string> words = {"systemctl", "--quiet"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  if (HostProgram{words, {"PATH=/usr/bin:/bin"}, "/", 0}.run().code != 0)
    throw Error(format("{} failed", join(words, " ")),
                "install Stockade from its package, or with meson install");
}

}  // namespace

Caller user_to_admit(const std::string& name) {
  Caller user = Caller::named(name);
  if (user.uid == 0) throw Error("root needs no launcher", "name an ordinary user, with --user");
  if (user.uid >= kFirstLeasedId)
    throw Error(format("the uid {} is among those that tasks are given", user.uid),
                format("name a user below {}", kFirstLeasedId));
  return user;
}

Value SetupResult::to_value() const {
  return Object{
      {"user", user.name}, {"uid", user.uid}, {"admitted", is_admitted}, {"systemd", has_systemd}};
}

SetupResult admit_user(const std::string& name, const protocol::launcher::Ceilings& ceilings) {
  SetupResult result = begin_setup(name);
  const Fd users = open_admitted_users();
  const std::string file = std::to_string(result.user.uid);
  Value stored = parse_json(read_if_present(users.get(), file).value_or("{}"), file);
  const Value given = ceilings.to_value();
  for (const auto& [key, value] : given.members()) {
    if (!value.is_null()) stored.set(key, value);
  }
  if (result.has_systemd) run_systemctl({"enable", "--now", "stockade-launcher.socket"});
  replace_file_durably(users.get(), file, to_json(stored) + "\n");
  result.is_admitted = true;
  return result;
}

SetupResult remove_user(const std::string& name) {
  SetupResult result = begin_setup(name);
  const Fd users = open_admitted_users();
  remove_tree(users.get(), std::to_string(result.user.uid));
  if (result.has_systemd && is_empty_directory(users.get()))
    run_systemctl({"disable", "--now", "stockade-launcher.socket", "stockade-launcher.service"});
  return result;
}

}  // namespace stockade::engine
