#pragma once

#include <array>
#include <optional>
#include <string>

#include "base/os/channel.h"
#include "base/os/event_loop.h"
#include "protocol/control.h"

namespace stockade::supervisor {

// A command's stdin, stdout and stderr. They are fresh pipes or a private pty, never the caller's
// own descriptors. Output passes through here to be counted and logged; the client does the
// blocking writes.
class Streams {
 public:
  struct Options {
    protocol::Stdio stdio;
    std::optional<uint64_t> limit;
    int log_directory = -1;
    // Keeps stdin open for `attach`. Otherwise a command with no client reads end-of-file.
    bool keeps_input = false;
    EventLoop::Callback on_limit;
    bool has_input = true;
  };

  Streams(EventLoop& loop, Options options);
  ~Streams();

  // Returns the command's ends of those of descriptors 0, 1 and 2 that are not the terminal.
  std::vector<int> task_ends() const;
  // Closes the command's ends, sends the client its own (if there is a client), and begins to
  // relay.
  void start(Fd terminal, Channel* client);

  // Is called whenever a log has grown.
  void when_logged(EventLoop::Callback callback) { on_logged_ = std::move(callback); }
  // Sends a later client the command's input.
  void attach(Channel& client) const;
  // Takes in what waits in the pipes.
  void catch_up();
  void add_to_output(std::string_view bytes);  // As if the command had written it.
  void end_input() { kept_input_.close(); }

  // Takes in what the command left in its pipes, for the client to have. What any process that it
  // left behind writes later is thrown away.
  void drain();
  bool is_flushed() const;
  bool is_closed() const;  // No process writes, and the client has everything.
  // Waits until the client has taken everything, or has gone.
  void flush();

  uint64_t bytes() const { return bytes_; }

 private:
  class Relay;

  // Counts `count` more bytes, and returns how many of them the limit lets through.
  size_t admit(size_t count);

  EventLoop& loop_;
  Options options_;
  EventLoop::Callback on_logged_ = [] {};
  uint64_t bytes_ = 0;
  bool is_flushing_ = false;
  std::array<Pipe, 3> pipes_;
  Fd kept_input_;
  Fd keyboard_;
  std::vector<std::unique_ptr<Relay>> relays_;
};

}  // namespace stockade::supervisor
