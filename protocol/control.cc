#include "protocol/control.h"

#include <cstring>

#include <algorithm>
#include "base/error.h"
#include "base/path.h"
#include "base/plain.h"
#include "base/text.h"

namespace stockade::protocol {
namespace {

template <typename Plain>
Value bytes_of(const Plain& plain) {
  return std::string(reinterpret_cast<const char*>(&plain), sizeof plain);
}

template <typename Plain>
Plain from_bytes(const Value& value) {
  Plain plain{};
  if (value.text().size() != sizeof plain) throw Error("malformed terminal settings");
  std::memcpy(&plain, value.text().data(), sizeof plain);
  return plain;
}

}  // namespace

Stdio Stdio::from(const Value& value) {
  const Value::Array& terminals = value["is_terminal"].items();
  return {.is_terminal = {terminals.at(0).flag(), terminals.at(1).flag(), terminals.at(2).flag()},
          .one_output = value["one_output"].flag(),
          .modes = from_bytes<termios>(value["modes"]),
          .size = from_bytes<winsize>(value["size"])};
}

Value Stdio::to_value() const {
  return Object{{"is_terminal", Value::list(is_terminal)},
                {"one_output", one_output},
                {"modes", bytes_of(modes)},
                {"size", bytes_of(size)}};
}

Caller RunRequest::inside() const {
  return {.home = image ? image->account.home : caller.home, .directory = caller.directory};
}

RunRequest RunRequest::from(const Value& value) {
  return from_plain<RunRequest>(value["request"]);
}

Object RunRequest::to_object() const {
  return {{"request", to_plain(*this)}};
}

// The supervisor fills in `time`, with the parser that reads a policy's durations.
ExecRequest ExecRequest::from(const Value& value) {
  return {.command = value["command"].texts(),
          .environment = value["environment"].texts(),
          .user = value["user"].text(),
          .cwd = value["cwd"].text(),
          .stdio = value["stdio"].is_null() ? Stdio() : Stdio::from(value["stdio"])};
}

Object ExecRequest::to_object() const {
  return {{"command", Value::list(command)},
          {"environment", Value::list(environment)},
          {"user", user},
          {"cwd", cwd},
          {"time", time ? format("{}ms", time->count()) : ""},
          {"stdio", stdio.to_value()}};
}

}  // namespace stockade::protocol
