#include "engine/harnesses/send.h"

#include <memory>

#include "base/text.h"
#include "engine/run/harness_plan.h"
#include "engine/tasks/tasks.h"
#include "policies/syntax.h"
#include "protocol/control.h"
#include "protocol/message.h"

namespace stockade::engine {

SendResult send_message(const Context& context, const SendRequest& request) {
  constexpr size_t kLongest = 32 << 10;
  std::string text(policies::plain_text(request.text, "the message"));
  if (trim(text).empty() || text.size() > kLongest)
    throw Error("the message is empty, or longer than 32KiB",
                "put long text in a file, with stockade cp");
  const Tasks tasks(context);
  const store::TaskRecord record = tasks.find(request.task);
  if (const store::Definition task = record.definition(); task.harness)
    text = redacted(text, task.harness->agent, task.workspace_source, context.caller);
  const std::unique_ptr<Channel> channel = tasks.connect_or_throw(record);
  protocol::send(*channel, protocol::request::Send{text});
  protocol::expect<protocol::reply::ChangeOutcome>(*channel);
  return {record.id()};
}

}  // namespace stockade::engine
