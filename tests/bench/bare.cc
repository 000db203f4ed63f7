// The floor: a command in Stockade's seven namespaces, and nothing else. Usage: bare COMMAND...

#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int, char** argv) {
  constexpr long kNamespaces = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET |
                               CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
  if (syscall(SYS_clone, kNamespaces | SIGCHLD, 0, 0, 0, 0) == 0) return execvp(argv[1], argv + 1);
  int status = -1;
  wait(&status);
  return status == 0 ? 0 : 1;
}
