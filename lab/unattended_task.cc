#include "lab/unattended_task.h"

#include <poll.h>

#include <array>
#include <optional>

#include "base/error.h"
#include "cli/run/foreground.h"
#include "engine/run/launch.h"

namespace stockade::lab {

UnattendedTask::UnattendedTask(const engine::Context& context, const engine::RunPlan& plan)
    : link_(engine::launch(context, plan.policy, plan.request, borrow(plan.files))),
      result_(cli::result_in({})) {}

void UnattendedTask::advance(const std::vector<UnattendedTask*>& tasks) {
  std::vector<pollfd> ready;
  for (const UnattendedTask* task : tasks) {
    for (const Fd& output : task->outputs_) ready.push_back({output.get(), POLLIN, 0});
    ready.push_back({task->link_.channel.fd(), POLLIN, 0});
  }
  check(retry([&] { return poll(ready.data(), ready.size(), -1); }), "wait for the tasks");
  std::array<char, 64 << 10> dropped;
  auto next = ready.begin();
  for (UnattendedTask* task : tasks) {
    for (Fd& output : task->outputs_) {
      if (next++->revents && read(output.get(), dropped.data(), dropped.size()) == 0)
        output.close();
    }
    if (next++->revents) task->receive_message();
  }
}

void UnattendedTask::receive_message() {
  std::optional<Message> message = link_.channel.receive();
  if (!message) return link_.wait_until_gone();
  if (message->type == protocol::reply::kEnded || message->type == kFailedMessage)
    result_ = cli::result_in(message);
  if (message->type != protocol::reply::kStreams) return;
  for (const char* name : {protocol::stream::kOutput, protocol::stream::kError}) {
    if (!message->body[name].is_null())
      outputs_.push_back(message->take_fd(message->body[name].as<size_t>()));
  }
}

store::Result run_to_end(const engine::Context& context, const engine::RunPlan& plan) {
  UnattendedTask task(context, plan);
  while (!task.has_ended()) UnattendedTask::advance({&task});
  return task.result();
}

}  // namespace stockade::lab
