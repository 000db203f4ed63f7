#include "supervisor/turn_keeper.h"

#include <algorithm>
#include <utility>

#include "base/digest.h"
#include "base/json.h"
#include "store/files/task_stacks.h"
#include "store/files/turns.h"
#include "store/layers/squash.h"

namespace stockade::supervisor {
namespace {

Value failed_outcome(const std::string& reason) {
  return Object{{"error", reason}};
}

// What a BackgroundJob throws would end the task.
Value outcome_of(const std::function<Value()>& work) try {
  return Object{{"value", work()}};
} catch (...) {
  return failed_outcome(current_error().what());
}

}  // namespace

TurnKeeper::TurnKeeper(EventLoop& loop, const store::TaskRecord& record, TaskState& state,
                       SandboxInstance& task)
    : loop_(loop),
      record_(record),
      state_(state),
      task_(task),
      number_(store::count_model_calls(record)) {
  task.network().hold_model_calls(
      {std::bind_front(&TurnKeeper::begin_turn, this), std::bind_front(&TurnKeeper::stop, this)});
}

void TurnKeeper::begin_turn(EventLoop::Callback send_call) {
  if (send_call_) throw Error("the gateway may not announce a model call while another waits");
  send_call_ = std::move(send_call);
  ++number_;
  if (is_stopped_) return stop();
  if (!job_) freeze_task();  // Otherwise the task runs on until the squashing is done.
}

void TurnKeeper::freeze_task() {
  holds_freeze_ = true;
  task_.freeze([this] {
    if (!is_stopped_) start_copying();
  });
}

void TurnKeeper::start_copying() try {
  // The disk's guard does not count layers, so it would stop no task that fills the disk by turns.
  if (is_down_to_reserve(record_.fd()))
    throw Error("the state directory's disk is down to its reserve");
  const int files = task_.layers();
  // Measured here, since this process may add a message while the job runs.
  const auto conversation = store::ConversationPrefix::of(files);
  const auto keep = [&] {
    return store::keep_turn(record_, files, number_, conversation, layers_);
  };
  job_ = std::make_unique<BackgroundJob>(
      loop_, std::vector{record_.fd(), files}, [&] { return outcome_of(keep); },
      [this](const Value& outcome) {
        job_.reset();
        end_turn(outcome);
        if (outcome["error"].is_null()) start_squashing();
      });
} catch (const Error& error) {
  end_turn(failed_outcome(error.what()));
}

void TurnKeeper::end_turn(const Value& outcome) {
  if (std::exchange(holds_freeze_, false)) task_.thaw();
  std::exchange(send_call_, nullptr)();
  if (const Value* error = outcome.find("error")) {
    may_have_leftovers_ = true;
    if (failures_++ == 0) first_failure_ = format("turn {}: {}", number_, error->text());
    return state_.note("turn", {{"turn", number_}, {"error", *error}});
  }
  layers_ = outcome["value"];
  state_.note("turn", {{"turn", number_}, {"digest", sha256_hex(to_byte_json(layers_))}});
}

// The model's reply takes a while, and squashing reads none of the task's live files.
void TurnKeeper::start_squashing() try {
  const auto is_deep = [](const Value::Member& stack) {
    return stack.value.items().size() > store::kUsualDepth;
  };
  if (std::ranges::none_of(layers_.members(), is_deep)) return;
  const auto squash = [this] {
    store::squash_captures(record_);
    return Value();
  };
  job_ = std::make_unique<BackgroundJob>(
      loop_, std::vector{record_.fd()}, [&] { return outcome_of(squash); },
      [this](const Value& outcome) {
        job_.reset();
        if (outcome.find("error")) may_have_leftovers_ = true;
        if (send_call_) freeze_task();
      });
} catch (const Error&) {
  return;  // The stacks stay deep until the next turn.
}

void TurnKeeper::stop() {
  is_stopped_ = true;
  if (job_) may_have_leftovers_ = true;
  job_.reset();
  if (send_call_) end_turn(failed_outcome("the task ended first"));
}

void TurnKeeper::report(store::Result& result) const {
  if (failures_ == 0) return;
  result.warnings.push_back(
      format("{} of the task's turns could not be kept; {}", failures_, first_failure_));
}

void TurnKeeper::tidy() const {
  if (may_have_leftovers_) store::release_needless_holds(record_);
}

}  // namespace stockade::supervisor
