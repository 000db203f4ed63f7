#include "store/task_record.h"

#include <unistd.h>

#include "base/error.h"
#include "base/json.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "store/files/changes.h"
#include "store/files/turns.h"
#include "store/layers/layer_store.h"

namespace stockade::store {
namespace {

constexpr const char* kResultFile = "result.json";
constexpr const char* kAppliedFile = "applied";

}  // namespace

TaskRecord TaskRecord::at(const Turn& turn) const {
  TaskRecord earlier = present();
  earlier.turn_ = std::make_shared<const Turn>(turn);
  return earlier;
}

TaskRecord TaskRecord::present() const {
  return {state_, id_, duplicate(fd()), access()};
}

std::string TaskRecord::name() const {
  return turn_ ? format("{}@{}", id_, turn_->number) : id_;
}

Fd TaskRecord::open(const std::string& name) const {
  return access().open_at(fd(), name, O_RDONLY);
}

Fd TaskRecord::open_if_present(const std::string& name) const {
  return access().open_if_present(fd(), name, O_RDONLY);
}

std::string TaskRecord::read(const std::string& name, size_t limit) const {
  return access().read_file(fd(), name, limit);
}

std::optional<std::string> TaskRecord::read_if_present(const std::string& name) const {
  return access().read_if_present(fd(), name, SIZE_MAX);
}

bool TaskRecord::is_whole() const {
  return access().status_at(fd(), kDefinitionFile).has_value();
}

Definition TaskRecord::definition() const {
  if (turn_) return turn_->definition;
  return Definition::from(parse_byte_json(read(kDefinitionFile)));
}

void TaskRecord::save(const Definition& definition) const {
  replace_file(fd(), kDefinitionFile, to_byte_json(definition.to_value()));
}

void TaskRecord::save_durably(const Definition& definition) const {
  replace_file_durably(fd(), kDefinitionFile, to_byte_json(definition.to_value()));
}

void TaskRecord::remove_definition() const {
  remove_tree(fd(), kDefinitionFile);
}

Result TaskRecord::journalled_result() const {
  std::optional<Result> result;
  for_each_line(open(kJournalFile).get(), [&](const std::string& line) {
    if (!is_event(line, "transition")) return;
    result = Result::from(parse_json(line, kJournalFile)["result"]);
  });
  if (!result) throw Error("its journal holds no result");
  return *result;
}

Result TaskRecord::result() const {
  try {
    return Result::from(parse_byte_json(read(kResultFile, kDefaultReadLimit)));
  } catch (const Error&) {
    return journalled_result();
  }
}

void TaskRecord::save(const Result& result) const {
  try {
    replace_file(fd(), kResultFile, to_byte_json(result.to_value()));
  } catch (const Error& error) {
    if (error.code() != ENOSPC && error.code() != EDQUOT) throw;
    forget_result();
  }
}

void TaskRecord::forget_result() const {
  remove_tree(fd(), kResultFile);
}

LayerStore TaskRecord::layer_store() const {
  return LayerStore(state_, access());
}

Fd TaskRecord::layers() const {
  return access().open_at(fd(), turn_ ? kTurnsDirectory : kFilesDirectory, O_RDONLY | O_DIRECTORY);
}

bool TaskRecord::has_disk_image() const {
  return access().status_at(fd(), "disk.img").has_value();
}

Changes TaskRecord::changes() const {
  const std::optional<std::string> text = turn_ ? std::nullopt : read_if_present(kChangeList);
  return text ? changes_from(*text) : list_changes(*this, layers().get());
}

std::optional<int64_t> TaskRecord::applied_at() const {
  return parse_number<int64_t>(read_if_present(kAppliedFile).value_or(""));
}

void TaskRecord::set_applied(std::optional<int64_t> time) const {
  if (time) {
    access().replace_file(fd(), kAppliedFile, std::to_string(*time));
  } else {
    access().remove_tree(fd(), kAppliedFile);
  }
}

std::string TaskRecord::next_journal_name() const {
  if (!status_at(fd(), kOtherJournals)) make_directory(fd(), kOtherJournals, S_IRWXU);
  for (int number = 1;; ++number) {
    std::string name = format("{}/{:06}.jsonl", kOtherJournals, number);
    if (!status_at(fd(), name)) return name;
  }
}

std::string TaskRecord::retire_journal() const {
  std::string seal = Journal::reopen(fd(), kJournalFile, id_).last_hash();
  check(renameat(fd(), kJournalFile, fd(), next_journal_name().c_str()), "put the journal aside");
  return seal;
}

// The journal is written under another name, so that a reader never sees half of it.
void TaskRecord::record_after_seal(const SigningKey& key, std::string_view type,
                                   Object fields) const {
  constexpr const char* kDraft = "act.new";
  remove_tree(fd(), kDraft);
  Journal journal = Journal::create(fd(), kDraft, id_);
  journal.append("created", {{"format", kJournalFormat},
                             {"task", id_},
                             {"cites", Journal::reopen(fd(), kJournalFile, id_).last_hash()}});
  journal.append(type, std::move(fields));
  journal.seal(key, true, {});
  journal.sync();
  check(renameat(fd(), kDraft, fd(), next_journal_name().c_str()), "keep the journal");
}

}  // namespace stockade::store
