#include "store/recorder.h"

#include <algorithm>

#include "base/clock.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/os/process.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "store/files/changes.h"

namespace stockade::store {

namespace {

// A resumed task's supervisor may have died before its journal had a line.
Result last_known_result(const TaskRecord& record) {
  try {
    return record.journalled_result();
  } catch (const Error&) {
    Result result = record.result();
    result.status = Status::kQueued;
    return result;
  }
}

bool has_written_nothing(const TaskRecord& record) {
  const Fd layers = descend(record.fd(), kFilesDirectory);
  return layers && std::ranges::all_of(list_directory(layers.get()), [&](const std::string& name) {
           const Fd layer = descend(layers.get(), name);
           return layer && is_empty_directory(layer.get());
         });
}

}  // namespace

Recorder::Recorder(const TaskRecord& record, Result result, Object fields)
    : record_(record),
      journal_(Journal::create(record.fd(), kJournalFile, record.id())),
      result_(std::move(result)) {
  result_.status = Status::kQueued;
  fields.insert(fields.begin(), {{"format", kJournalFormat}, {"task", record.id()}});
  note("created", std::move(fields));
  note("transition", {{"to", status_name(result_.status)}, {"result", result_.to_value()}});
  record_.forget_result();
}

Recorder::Recorder(const TaskRecord& record)
    : record_(record),
      journal_(Journal::reopen(record.fd(), kJournalFile, record.id())),
      result_(last_known_result(record)) {}

void Recorder::move_to(Result result) {
  const std::string_view from = status_name(result_.status);
  const std::string_view to = status_name(result.status);
  if (!may_move(result_.status, result.status))
    throw Error(ErrorKind::kConflict, format("a task cannot go from {} to {}", from, to));
  if (has_ended(result.status)) result.ended = utc_text(now_nanoseconds());
  note("transition", {{"from", from}, {"to", to}, {"result", result.to_value()}});
  result_ = std::move(result);
}

void Recorder::store_changes(const Walk& walk) {
  remove_tree(record_.fd(), kChangeList);
  try {
    const Value found = walk([&] {
      const Changes changes = list_changes(record_, record_.layers().get(), true);
      replace_file(record_.fd(), kChangeList, to_text(changes));
      return Value(changes.size());
    });
    result_.changes = found.as<uint64_t>();
    note("changes", {{"count", found}});
  } catch (const Error& error) {
    note("changes", {{"error", error.what()}});
  }
}

void Recorder::close(const std::string& state, bool complete) {
  // The walks may be long and deep, so a child does them, unless there is nothing to walk.
  const Walk walk =
      has_written_nothing(record_) ? Walk([](const auto& job) { return job(); }) : in_child;
  store_changes(walk);
  Object digests = {{"policy", result_.digest}};
  for (const char* name : kAttachments) {
    const Fd file = open_if_present(record_.fd(), name, O_RDONLY);
    if (file) digests.push_back({name, sha256_of_file(file.get())});
  }
  journal_.seal(SigningKey(state), complete, std::move(digests));
  result_.stored_bytes = walk([&] { return Value(tree_size(record_.fd())); }).as<uint64_t>();
  record_.save(result_);
}

}  // namespace stockade::store
