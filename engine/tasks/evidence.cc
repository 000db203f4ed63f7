#include "engine/tasks/evidence.h"

#include <sys/file.h>

#include "base/os/links.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/tasks/tasks.h"
#include "policies/untrusted.h"
#include "store/journal/signing.h"

namespace stockade::engine {
namespace {

std::string key_to_trust(const Context& context, const std::optional<std::string>& given) {
  if (given && store::is_public_key(*given)) return lower_case(*given);
  const std::string path = given.value_or(join_path(context.home.local(), "public-key"));
  std::optional<AsCaller> as_caller;
  if (given) as_caller.emplace(context.caller);
  const std::string key(trim(read_if_present(AT_FDCWD, path, 4096).value_or("")));
  if (store::is_public_key(key)) return lower_case(key);
  throw Error(format("{} holds no public key", path),
              "give --public-key what \"stockade public-key\" prints where the task ran");
}

store::Verdict verify_subject(const Context& context, const std::string& subject,
                              const std::string& key) {
  const Fd file = [&] {
    const AsCaller as_caller(context.caller);
    return open_if_present(AT_FDCWD, subject, O_RDONLY | O_NOCTTY);
  }();
  if (file && !S_ISDIR(status_of(file.get()).st_mode)) return store::verify_file(file.get(), key);
  const Tasks tasks(context);
  const store::TaskRecord record = tasks.find(subject, Intent::kRead);
  if (tasks.store().is_claimed(record.id())) tasks.state_of(record);  // Waits for a seal.
  return store::verify_task(record, key);
}

}  // namespace

Fd open_output(const std::string& path, const Caller& caller) {
  const AsCaller as_caller(caller);
  refuse_planted_link(caller.expand(path), policies::untrusted_directories(
                                               {.mode = policies::WorkspaceMode::kNone}, caller));
  return open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY, 0666);
}

Value VerifyResult::to_value() const {
  return Object{{"ok", is_whole()},
                {"id", verdict.task_id},
                {"journals", verdict.journals},
                {"events", verdict.events},
                {"problems", Value::list(verdict.problems)}};
}

VerifyResult verify_record(const Context& context, const VerifyRequest& request) {
  // A state directory has no key until its first task is sealed.
  if (!request.public_key) Tasks(context).await_seals();
  return {verify_subject(context, request.subject, key_to_trust(context, request.public_key))};
}

void export_record(const Context& context, const std::string& name,
                   const std::function<Fd()>& open_destination) {
  const Tasks tasks(context);
  const store::TaskRecord record = tasks.find(name, Intent::kRead);
  const Fd held = tasks.hold_ended(record, LOCK_SH);
  store::export_task(record, store::SigningKey(context.home.local()), open_destination().get());
}

std::string public_key(const Context& context) {
  return context.broker->public_key(context.store().path());
}

}  // namespace stockade::engine
