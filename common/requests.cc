#include "common/requests.h"

#include <cstring>

#include <algorithm>
#include "common/error.h"
#include "common/path.h"

namespace stockade {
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

Home Home::under(const std::string& home_directory) {
  return {home_directory + "/.local/state/stockade", home_directory + "/.config/stockade"};
}

bool Reach::holds(const std::string& real_path, bool to_write) const {
  const auto holds_it = [&](const std::string& root) {
    return path_within(real_path, root).has_value();
  };
  return std::ranges::any_of(writable, holds_it) ||
         (!to_write && std::ranges::any_of(readable, holds_it));
}

Caller RunRequest::inside() const {
  return {.home = image ? image->account.home : caller.home, .directory = caller.directory};
}

RunRequest RunRequest::from(const Value& value) {
  return {.policy = value["policy"],
          .found = value["found"],
          .wiring = value["wiring"],
          .command = value["command"].texts(),
          .passed_environment = value["passed_environment"].texts(),
          .workspace_is_named = value["workspace_is_named"].flag(),
          .caller = Caller::from(value["caller"]),
          .stdio = Stdio::from(value["stdio"]),
          .home = {value["state"].text(), value["config"].text()},
          .cgroup_parent = value["cgroup_parent"].text(),
          .owns_scope = value["owns_scope"].flag(),
          .retention = {value["keep_ms"].maybe<int64_t>(), value["keep_bytes"].maybe<uint64_t>()},
          .detached = value["detached"].flag(),
          .name = value["name"].text(),
          .labels = value["labels"].texts(),
          .key = value["key"].text(),
          .checks = value["checks"].texts(),
          .origin = static_cast<Origin>(value["origin"].integer()),
          .origin_id = value["origin_id"].text(),
          .is_trial = value["is_trial"].flag(),
          .is_attended = value["is_attended"].flag(),
          .harness = value["harness"],
          .image = Image::from(value["image"]),
          .tied_to = value["tied_to"].as<pid_t>(),
          .id = value["id"].text(),
          .reach = value["reach"].is_null()
                       ? std::nullopt
                       : std::optional(Reach{value["reach"]["readable"].texts(),
                                             value["reach"]["writable"].texts()})};
}

Object RunRequest::to_object() const {
  return {{"policy", policy},
          {"found", found},
          {"wiring", wiring},
          {"command", Value::list(command)},
          {"passed_environment", Value::list(passed_environment)},
          {"workspace_is_named", workspace_is_named},
          {"caller", caller.to_value()},
          {"stdio", stdio.to_value()},
          {"state", home.state},
          {"config", home.config},
          {"cgroup_parent", cgroup_parent},
          {"owns_scope", owns_scope},
          {"keep_ms", retention.age_ms},
          {"keep_bytes", retention.bytes},
          {"detached", detached},
          {"name", name},
          {"labels", Value::list(labels)},
          {"key", key},
          {"checks", Value::list(checks)},
          {"origin", static_cast<int>(origin)},
          {"origin_id", origin_id},
          {"is_trial", is_trial},
          {"is_attended", is_attended},
          {"harness", harness},
          {"id", id},
          {"reach", reach ? Object{{"readable", Value::list(reach->readable)},
                                   {"writable", Value::list(reach->writable)}}
                          : Value()},
          {"image", Image::to_value(image)},
          {"tied_to", tied_to}};
}

ExecRequest ExecRequest::from(const Value& value) {
  return {
      value["command"].texts(), value["environment"].texts(),
      value["user"].text(),     value["cwd"].text(),
      value["time"].text(),     value["stdio"].is_null() ? Stdio() : Stdio::from(value["stdio"])};
}

Object ExecRequest::to_object() const {
  return {{"command", Value::list(command)},
          {"environment", Value::list(environment)},
          {"user", user},
          {"cwd", cwd},
          {"time", time},
          {"stdio", stdio.to_value()}};
}

}  // namespace stockade
