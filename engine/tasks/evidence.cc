// verify, export and public-key.

#include <unistd.h>

#include "engine/tasks/evidence.h"

#include "base/console.h"
#include "base/json.h"
#include "base/os/links.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/commands/task_actions.h"
#include "engine/tasks/tasks.h"
#include "policies/untrusted.h"
#include "store/journal/verify.h"

namespace stockade::engine {
namespace {

std::string key_to_trust(const cli::Invocation& invocation, const Context& context) {
  const std::optional<std::string> given = invocation.value("--public-key");
  if (given && store::is_public_key(*given)) return lower_case(*given);
  const std::string path = given.value_or(join_path(context.home.state, "public-key"));
  std::optional<AsCaller> as_caller;
  if (given) as_caller.emplace(context.caller);
  const std::string key(trim(read_if_present(AT_FDCWD, path, 4096).value_or("")));
  if (store::is_public_key(key)) return lower_case(key);
  throw Error(format("{} holds no public key", path),
              "give --public-key what \"stockade public-key\" prints where the task ran");
}

store::Verdict examine(const std::string& subject, const std::string& key, const Context& context) {
  const Fd file = [&] {
    const AsCaller as_caller(context.caller);
    return open_if_present(AT_FDCWD, subject, O_RDONLY | O_NOCTTY);
  }();
  if (file && !S_ISDIR(status_of(file.get()).st_mode)) return store::verify_file(file.get(), key);
  const Tasks tasks(context);
  const store::TaskRecord record = tasks.find(subject);
  if (tasks.store().is_claimed(record.id())) tasks.state_of(record);
  return store::verify_task(record.fd(), record.id(), key);
}

}  // namespace

Fd open_output(const cli::Invocation& invocation, const Context& context) {
  const std::string path = invocation.value("--output").value_or("-");
  return path == "-" ? duplicate(STDOUT_FILENO) : open_output(path, context.caller);
}

Fd open_output(const std::string& path, const Caller& caller) {
  const AsCaller as_caller(caller);
  refuse_planted_link(caller.expand(path), policies::untrusted_directories(
                                               {.mode = policies::WorkspaceMode::kNone}, caller));
  return open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY, 0666);
}

int command::verify(const cli::Invocation& invocation, const Context& context) {
  // The first task of a state directory makes the key as it is sealed.
  if (!invocation.has("--public-key")) Tasks(context).await_seals();
  const store::Verdict verdict =
      examine(invocation.operands[0], key_to_trust(invocation, context), context);
  const bool is_whole = verdict.problems.empty();
  for (const std::string& problem : verdict.problems) tell(problem);
  if (invocation.json) {
    print(to_indented_json(Object{{"ok", is_whole},
                                  {"id", verdict.task_id},
                                  {"journals", verdict.journals},
                                  {"events", verdict.events},
                                  {"problems", Value::list(verdict.problems)}}));
  } else if (!invocation.quiet) {
    print(format("{}: {} events, {}\n",
                 printable(verdict.task_id.empty() ? invocation.operands[0] : verdict.task_id),
                 verdict.events, is_whole ? "whole and sealed" : "NOT whole"));
  }
  return is_whole ? 0 : store::kExitNo;
}

int command::export_record(const cli::Invocation& invocation, const Context& context) {
  const Tasks tasks(context);
  const store::TaskRecord record = tasks.find(invocation.operands[0]);
  const Fd held = tasks.hold_ended(record, LOCK_SH);
  store::export_task(record.fd(), store::SigningKey(context.home.state),
                     open_output(invocation, context).get());
  return 0;
}

int command::public_key(const cli::Invocation& invocation, const Context& context) {
  const std::string key = store::SigningKey(store::Store(context.home.state).path()).public_key();
  print(invocation.json ? to_indented_json(Object{{"public_key", key}}) : key + "\n");
  return 0;
}

}  // namespace stockade::engine
