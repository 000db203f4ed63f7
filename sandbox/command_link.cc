#include "sandbox/command_link.h"

#include "base/json.h"
#include "base/plain.h"

namespace stockade::sandbox {

void CommandLink::spawn(const protocol::Command& command, const std::vector<int>& streams) {
  send(protocol::to_init::Spawn{sealed_file("command", to_byte_json(to_plain(command))), streams});
}

void CommandLink::signal(int signal) {
  try {
    send(protocol::to_init::Signal{signal});
  } catch (const Error& error) {
    if (error.code() != EAGAIN) throw;  // The signal is dropped if the socket is full.
  }
}

}  // namespace stockade::sandbox
