#include "tests/support/child.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <ostream>
#include <thread>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace stockade::test {
namespace {

void take(Fd& source, std::string& text) {
  std::array<char, 65536> chunk;
  const ssize_t count = check(read(source.get(), chunk.data(), chunk.size()), "read a child");
  text.append(chunk.data(), count);
  if (count == 0) source.close();
}

std::string read_proc(const std::string& path) {
  try {
    return read_file(AT_FDCWD, "/proc/" + path);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

Words operator+(Words left, const Words& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  constexpr size_t kMost = 4000;
  return stream << "exit " << outcome.code << "\nstdout: " << outcome.out.substr(0, kMost)
                << "\nstderr: " << outcome.err.substr(0, kMost)
                << "\nresult: " << to_json(outcome.result);
}

Child::Child(const Launch& launch) {
  Pipe in = make_pipe();
  Pipe out = make_pipe();
  Pipe err = make_pipe();
  std::vector<char*> arguments = exec_array(launch.arguments);
  std::vector<char*> environment = exec_array(launch.environment);
  process_ = std::make_unique<Process>(Process::start([&] {
    check(dup2(in.reader.get(), 0), "connect stdin");
    check(dup2(out.writer.get(), 1), "connect stdout");
    check(dup2(err.writer.get(), 2), "connect stderr");
    check(chdir(launch.directory.c_str()), "change directory");
    std::signal(SIGPIPE, SIG_DFL);
    std::signal(SIGINT, SIG_DFL);
    std::signal(SIGHUP, SIG_DFL);
    if (launch.prepare) launch.prepare();
    environ = environment.data();
    return execvp(arguments[0], arguments.data());
  }));
  in_ = std::move(in.writer);
  out_ = std::move(out.reader);
  err_ = std::move(err.reader);
  set_nonblocking(in_.get());
}

void Child::exchange(std::string_view& input) {
  std::array<pollfd, 3> ready = {{{out_.get(), POLLIN, 0},
                                  {err_.get(), POLLIN, 0},
                                  {input.empty() ? -1 : in_.get(), POLLOUT, 0}}};
  if (check(poll(ready.data(), ready.size(), kPatienceMs), "wait for a child") == 0) {
    throw Error("a child hangs, after printing: " + outcome_.all());
  }
  if (ready[0].revents) take(out_, outcome_.out);
  if (ready[1].revents) take(err_, outcome_.err);
  if (ready[2].revents) {
    const ssize_t count = write(in_.get(), input.data(), input.size());
    input.remove_prefix(count < 0 ? input.size() : count);
  }
}

const std::string& Child::await_output(const std::string& text) {
  std::string_view no_input;
  while (outcome_.out.find(text) == std::string::npos) {
    if (!out_) throw Error(format("a child ended without \"{}\": {}", text, finish().all()));
    exchange(no_input);
  }
  return outcome_.out;
}

const Outcome& Child::read_to_end(std::string_view input) {
  while (out_ || err_) {
    if (input.empty()) in_.close();
    exchange(input);
  }
  return outcome_;
}

Outcome Child::finish(std::string_view input) {
  read_to_end(input);
  pollfd ended{process_->fd(), POLLIN, 0};
  if (poll(&ended, 1, kPatienceMs) != 1) throw Error("a child does not end: " + outcome_.all());
  const Exit exit = process_->wait();
  outcome_.code = exit.code.value_or(128 + exit.signal.value_or(0));
  return outcome_;
}

bool eventually(const std::function<bool()>& condition, int seconds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
  return true;
}

std::vector<pid_t> children_of(pid_t parent) {
  const std::string list = read_proc(format("{0}/task/{0}/children", parent));
  std::vector<pid_t> children;
  for (const std::string_view pid : split(list, ' '))
    children.push_back(std::stoi(std::string(pid)));
  return children;
}

std::string name_of(pid_t pid) {
  return std::string(trim(read_proc(format("{}/comm", pid))));
}

std::string status_field(pid_t pid, const std::string& field) {
  const std::string status = read_proc(format("{}/status", pid));
  for (const std::string_view line : split(status, '\n')) {
    if (line.starts_with(field + ":")) return std::string(trim(line.substr(field.size() + 1)));
  }
  return {};
}

}  // namespace stockade::test
