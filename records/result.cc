#include "records/result.h"

#include <algorithm>
#include <array>

namespace stockade {
namespace {

constexpr int kFormat = 1;
constexpr auto kStatusNames = std::to_array<std::string_view>(
    {"exited", "signaled", "timeout", "limit", "cancelled", "refused", "error", "lost"});

Status status_named(const std::string& name) {
  const auto* found = std::ranges::find(kStatusNames, name);
  if (found == kStatusNames.end()) throw Error(format("unknown status \"{}\"", name));
  return static_cast<Status>(found - kStatusNames.begin());
}

template <typename T>
std::optional<T> maybe(const Value& value) {
  return value.is_null() ? std::nullopt : std::optional(value.as<T>());
}

Value to_value(const Usage& usage) {
  return Object{{"wall_ms", usage.wall_ms},
                {"cpu_ms", usage.cpu_ms},
                {"peak_memory_bytes", usage.peak_memory_bytes},
                {"output_bytes", usage.output_bytes}};
}

Usage usage_from(const Value& value) {
  return {value["wall_ms"].as<uint64_t>(), value["cpu_ms"].as<uint64_t>(),
          maybe<uint64_t>(value["peak_memory_bytes"]), value["output_bytes"].as<uint64_t>()};
}

Value to_value(const Enforced& enforced) {
  return Object{{"namespaces", Value::list(enforced.namespaces)},
                {"seccomp", enforced.seccomp},
                {"landlock", enforced.landlock},
                {"cgroup", enforced.cgroup},
                {"cgroup_parent", enforced.cgroup_parent},
                {"budgets", Value::list(enforced.budgets)},
                {"identity", enforced.identity},
                {"workspace", enforced.workspace}};
}

Enforced enforced_from(const Value& value) {
  return {value["namespaces"].texts(), value["seccomp"].flag(),       value["landlock"].flag(),
          value["cgroup"].text(),      value["cgroup_parent"].text(), value["budgets"].texts(),
          value["identity"].text(),    value["workspace"].text()};
}

Value to_value(const Denial& denial) {
  return Object{{"kind", denial.kind}, {"target", denial.target}, {"rule", denial.rule},
                {"cure", denial.cure}, {"count", denial.count},   {"routine", denial.routine}};
}

Denial denial_from(const Value& value) {
  return {value["kind"].text(), value["target"].text(),        value["rule"].text(),
          value["cure"].text(), value["count"].as<uint64_t>(), value["routine"].flag()};
}

}  // namespace

std::string_view status_name(Status status) {
  return kStatusNames.at(static_cast<size_t>(status));
}

Result Result::failure(Status status, const Error& error) {
  return {.status = status, .reason = error.what(), .cure = error.cure()};
}

Result Result::from(const Value& value) {
  Result result{.id = value["id"].text(),
                .status = status_named(value["status"].text()),
                .exit_code = maybe<int>(value["exit_code"]),
                .signal = maybe<int>(value["signal"]),
                .reason = value["reason"].text(),
                .cure = value["cure"].text(),
                .command_started = value["command_started"].flag(),
                .digest = value["digest"].text(),
                .usage = usage_from(value["usage"]),
                .enforced = enforced_from(value["enforced"]),
                .warnings = value["warnings"].texts()};
  if (!value["limit"].is_null()) result.limit = value["limit"].text();
  for (const Value& denial : value["denied"].items()) result.denied.push_back(denial_from(denial));
  return result;
}

Value Result::to_value() const {
  Value denials = Value::Array{};
  for (const Denial& denial : denied) denials.push(stockade::to_value(denial));
  return Object{{"format", kFormat},
                {"id", id},
                {"status", status_name(status)},
                {"limit", limit},
                {"exit_code", exit_code},
                {"signal", signal},
                {"reason", reason},
                {"cure", cure},
                {"command_started", command_started},
                {"digest", digest},
                {"usage", stockade::to_value(usage)},
                {"enforced", stockade::to_value(enforced)},
                {"denied", std::move(denials)},
                {"warnings", Value::list(warnings)}};
}

int Result::run_exit_code() const {
  switch (status) {
    case Status::kExited:
      return exit_code.value_or(kExitRefused);
    case Status::kSignaled:
      return 128 + signal.value_or(0);
    case Status::kTimeout:
      return 124;
    case Status::kLimit:
      return 137;
    case Status::kCancelled:
      return 143;
    case Status::kRefused:
    case Status::kError:
    case Status::kLost:
      break;
  }
  return kExitRefused;
}

}  // namespace stockade
