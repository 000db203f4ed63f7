#include "base/os/sibling_program.h"

#include <grp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/error.h"

namespace stockade {

SiblingProgram::SiblingProgram(const char* name) try
    : name_(name), file_(open_at(AT_FDCWD, sibling_program(name), O_PATH)) {
} catch (const Error& error) {
  throw error.with_cure("install all of Stockade's programs in one directory");
}

SiblingProgram::Child SiblingProgram::start(const std::function<void()>& prepare,
                                            const std::vector<std::string>& environment) const {
  std::pair<Fd, Fd> ends = make_socket_pair();
  Process process = Process::start([&] {
    ends.first.close();
    Channel parent(std::move(ends.second));
    try {
      prepare();
      die_with_parent(parent.fd());
      return execute(parent.fd(), environment);
    } catch (const Error& error) {
      parent.send_failure(error);
      return 125;
    }
  });
  return {std::move(process), Channel(std::move(ends.first))};
}

int SiblingProgram::execute(int socket, const std::vector<std::string>& environment) const {
  const int above = check(fcntl(file_.get(), F_DUPFD_CLOEXEC, kChannelFd + 1), "keep {}", name_);
  check(dup2(socket, kChannelFd), "pass {} its channel", name_);
  check(fcntl(kChannelFd, F_SETFD, 0), "pass {} its channel", name_);
  return check(fexecve(above, exec_array({name_}).data(), exec_array(environment).data()),
               "execute {}", name_);
}

void become(const Caller& user, uid_t real) {
  if (getuid() == 0) check(setgroups(user.groups.size(), user.groups.data()), "set the groups");
  check(setresgid(user.gid, user.gid, user.gid), "set the group");
  check(setresuid(real, user.uid, real), "set the user");
}

void give_up_privilege(std::optional<uid_t> own_id) {
  if (own_id) become({.uid = *own_id, .gid = *own_id}, *own_id);
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
}

std::vector<std::string> whole_environment() {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry; ++entry) entries.emplace_back(*entry);
  return entries;
}

}  // namespace stockade
