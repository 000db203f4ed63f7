#include "protocol/command_line.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/json.h"
#include "base/os/fd.h"
#include "base/os/process.h"
#include "base/plain.h"
#include "base/text.h"

namespace stockade::protocol {
namespace {

constexpr const char* kCommandLineFlag = "--command-line";

}  // namespace

std::vector<std::string> CommandLine::values(const std::string& flag) const {
  return has(flag) ? options.at(flag) : std::vector<std::string>();
}

std::optional<std::string> CommandLine::value(const std::string& flag) const {
  return has(flag) ? std::optional(options.at(flag).back()) : std::nullopt;
}

void hand_over(const CommandLine& line, const char* program) {
  // A fixed number could replace a descriptor that the caller passed, as with --patch <(...).
  const Fd file = sealed_file("command line", to_byte_json(to_plain(line)));
  check(fcntl(file.get(), F_SETFD, 0), "pass {} the command line", program);
  const std::vector<std::string> words = {sibling_program(program), kCommandLineFlag,
                                          std::to_string(file.get())};
  execv(words[0].c_str(), exec_array(words).data());
  const int code = errno;
  throw Error::from_errno(code, "execute " + words[0]);
}

CommandLine take_over(const std::vector<std::string>& arguments, const char* program) {
  if (arguments.size() != 2 || arguments[0] != kCommandLineFlag)
    throw Error(format("{} is started by stockade", program));
  const Fd file(parse_number<int>(arguments[1]).value_or(-1));
  return from_plain<CommandLine>(parse_byte_json(read_all(file.get())));
}

}  // namespace stockade::protocol
