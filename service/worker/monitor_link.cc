#include "service/worker/monitor_link.h"

#include "base/path.h"
#include "base/text.h"
#include "protocol/broker.h"

namespace stockade::service {

Message MonitorLink::ask(std::string_view request, Object body, const std::vector<int>& fds) {
  line_.send(request, std::move(body), fds);
  std::optional<Message> answer = line_.receive();
  if (!answer) throw Error("the worker's monitor has gone");
  if (answer->type == kFailedMessage) throw failure_in(*answer);
  return std::move(*answer);
}

// What is named from the top of the state directory is asked for even if it could be opened, since
// the monitor knows only its own descriptors.
long MonitorLink::open(long own_attempt, int directory, const std::string& path, int flags) {
  const int own_error = errno;
  std::optional<std::string> place = path_within(path, job_.service_spec.home.state);
  if (!place) place = path_within(path, job_.real_state);
  std::vector<int> from;
  if (!place && own_attempt < 0 && own_error == EACCES) {
    const std::optional<int> again =
        parse_number<int>(path_within(path, "/proc/self/fd").value_or(""));
    from = {again.value_or(directory)};
    if (from[0] != AT_FDCWD) place = again || path == "." ? "" : path;
  }
  errno = own_error;
  if (!place || (flags & (O_ACCMODE | O_CREAT)) != O_RDONLY) return own_attempt;
  const Fd unwanted(own_attempt);
  try {
    return ask(protocol::to_monitor::kOpen, {{"path", *place}, {"flags", flags}}, from)
        .take_fd(0)
        .release();
  } catch (const Error& error) {
    if (error.code() == 0) throw;
    errno = error.code();
    return -1;
  }
}

void MonitorLink::replace(int directory, const std::string& name, std::string_view bytes) {
  ask(protocol::to_monitor::kReplace, {{"name", name}},
      {directory, sealed_file("bytes", bytes).get()});
}

void MonitorLink::remove(int directory, const std::string& name) {
  ask(protocol::to_monitor::kRemove, {{"name", name}}, {directory});
}

}  // namespace stockade::service
