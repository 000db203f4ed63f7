#include "engine/run/revocations.h"

#include <algorithm>
#include <set>

#include "base/json.h"
#include "base/text.h"
#include "policies/network/target.h"

namespace stockade::engine {
namespace {

// Only events before the time `until` count, if it is given.
std::set<std::string> read_revocations(const store::Store& store, const store::TaskRecord& task,
                                       const std::optional<std::string>& until) {
  std::set<std::string> revoked;
  bool is_listed = false;
  const auto take = [&](const std::string& line) {
    if (!store::is_event(line, "revoke") && !store::is_event(line, "created") &&
        !store::is_event(line, "transition"))
      return;
    const Value event = parse_json(line, store::kJournalFile);
    const std::string& type = event["type"].text();
    if (until && event["time"].text() >= *until) return;
    if (type == "revoke") {
      revoked.insert(event["target"].text());
    } else if (const Value* listed = event.find("revoked")) {
      const std::vector<std::string> targets = listed->texts();
      revoked = {targets.begin(), targets.end()};
      is_listed = true;
    } else if (!is_listed && type == "transition" && !event["result"]["parent"].is_null()) {
      // The first release stored forks and checkpoints without the list.
      is_listed = true;
      if (const auto parent = store.open_task(event["result"]["parent"].text()))
        revoked.merge(read_revocations(store, *parent, event["time"].text()));
    }
  };
  for (const std::string& name : store::journal_files(task.fd(), task.access())) {
    if (const Fd journal = task.open_if_present(name)) for_each_line(journal.get(), take);
  }
  return revoked;
}

}  // namespace

std::vector<std::string> revocations_of(const store::Store& store, const store::TaskRecord& task) {
  const std::set<std::string> revoked = read_revocations(store, task, std::nullopt);
  return {revoked.begin(), revoked.end()};
}

std::vector<std::string> inherited_revocations(const Context& context, const std::string& origin_id,
                                               const std::vector<std::string>& regranted) {
  if (origin_id.empty()) return {};
  const store::Store store = context.store();
  const std::optional<store::TaskRecord> origin = store.open_task(origin_id);
  if (!origin)
    throw Error(ErrorKind::kNotFound, format("task {} was removed", origin_id),
                "see stockade ps -a");
  const std::vector<std::string> all = revocations_of(store, *origin);
  std::vector<std::string> kept = all;
  for (const std::string& text : regranted) {
    const policies::Target wanted = policies::Target::parse(text);
    const auto is_lifted = [&](const std::string& one) {
      return wanted.includes(policies::Target::parse(one));
    };
    if (std::ranges::none_of(all, is_lifted)) {
      throw Error(format("--regrant: task {} has no revocation within {}", origin_id, text),
                  all.empty() ? "leave it off" : "name one of: " + join(all, ", "));
    }
    std::erase_if(kept, is_lifted);
  }
  return kept;
}

}  // namespace stockade::engine
