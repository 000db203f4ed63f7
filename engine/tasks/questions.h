#pragma once

#include <string>
#include <vector>

#include "base/os/caller.h"
#include "base/value.h"
#include "engine/tasks/tasks.h"
#include "protocol/control.h"

namespace stockade::engine {

// Returns {"requests": [...]}.
Value to_value(const std::vector<protocol::Question>& questions);

// Returns the task's open questions, and none if it has ended. Being asked tells the task that
// somebody is there to answer.
std::vector<protocol::Question> questions_of(const Tasks& tasks, const store::TaskRecord& record);
// Returns the open questions of several tasks. A stuck supervisor causes only a warning, so that it
// does not hide the questions of the other tasks.
std::vector<protocol::Question> questions_of_each(const Context& context,
                                                  const std::vector<std::string>& ids);
// The same for the named tasks, or with no names for every task that is waiting.
std::vector<protocol::Question> list_questions(const Context& context,
                                               const std::vector<std::string>& names);

// Grants or denies one thing that a live task has asked for.
struct AnswerRequest {
  std::string id;  // Question::id. Any name of the task may stand before the dash.
  bool granted = false;
  std::string by;  // Who answers, for the journal.
};

// Whether the answer came in time to take effect.
struct AnswerResult {
  std::string id;
  bool was_open = false;  // If not, the answer changed nothing.
  bool granted = false;

  Value to_value() const;
};

AnswerResult answer_question(const Context& context, const AnswerRequest& request);

// A host that a live task is no longer to reach.
struct RevokeRequest {
  std::string task;
  std::string target;  // HOST or HOST:PORT
  std::string by;      // Who revokes, for the journal.
};

// Whether the task could reach the host until now.
struct RevokeResult {
  std::string target;
  bool was_granted = false;

  Value to_value() const;
};

// Withdraws a host from a live task, and returns once its connections are closed. The host cannot
// be granted afterwards, whether or not it was before.
RevokeResult revoke_host(const Context& context, const RevokeRequest& request);

// Names a person in a journal or an approval, as "alice (uid 1000)".
std::string operator_name(const Caller& caller);

}  // namespace stockade::engine
