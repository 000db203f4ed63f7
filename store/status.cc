#include "store/status.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"

namespace stockade::store {
namespace {

struct State {
  std::string_view name;
  std::string_view next;  // The statuses that may follow. `resume` leads back to "queued".
};

// In the order of Status.
constexpr auto kStates = std::to_array<State>({
    {"queued", "running refused error lost checkpoint"},
    {"running", "waiting verifying exited signaled timeout limit cancelled refused error lost"},
    {"waiting", "waiting running verifying exited signaled timeout limit cancelled error lost"},
    {"verifying", "running success verify_failed exited limit cancelled error lost"},
    {"exited", "queued"},
    {"signaled", "queued"},
    {"success", "queued"},
    {"verify_failed", "queued"},
    {"timeout", "queued"},
    {"limit", "queued"},
    {"cancelled", "queued"},
    {"refused", "queued"},
    {"error", "queued"},
    {"lost", "queued"},
    {"checkpoint", ""},
});

}  // namespace

std::string_view status_name(Status status) {
  return kStates.at(static_cast<size_t>(status)).name;
}

Status status_named(const std::string& name) {
  const auto* found = std::ranges::find(kStates, name, &State::name);
  if (found == kStates.end()) throw Error(format("unknown status \"{}\"", name));
  return static_cast<Status>(found - kStates.begin());
}

bool is_running(Status status) {
  return status == Status::kRunning || status == Status::kWaiting;
}

bool has_ended(Status status) {
  return status > Status::kVerifying;
}

bool may_move(Status from, Status to) {
  return is_among(status_name(to), kStates.at(static_cast<size_t>(from)).next);
}

}  // namespace stockade::store
