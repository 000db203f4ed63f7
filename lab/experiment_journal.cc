#include "lab/experiment_journal.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>

#include "base/digest.h"
#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "store/store.h"

namespace stockade::lab {
namespace {

constexpr std::string_view kJournalSuffix = ".jsonl";

}  // namespace

ExperimentJournal::ExperimentJournal(std::shared_ptr<const store::SigningKey> key,
                                     const std::string& directory, std::string id)
    : key_(std::move(key)),
      id_(std::move(id)),
      path_(format("{}/{}{}", directory, id_, kJournalSuffix)) {}

ExperimentJournal ExperimentJournal::take(const engine::Context& context, const char* kind,
                                          const std::string& key, Reuse reuse, Object opening) {
  const Fd directory = context.local_store().directory(kind);
  const std::string path = join_path(context.home.local(), kind);
  const auto signer = std::make_shared<const store::SigningKey>(context.home.local());
  const std::string pointer = "key-" + sha256_hex(key);
  const Fd directory_lock = open_at(directory.get(), ".", O_RDONLY);
  context.local_store().lock_exclusively(directory_lock.get(),
                                         "another command to open its journal");

  ExperimentJournal last(signer, path, read_if_present(directory.get(), pointer).value_or("none"));
  if (reuse != Reuse::kNever) last.lock_ = open_if_present(AT_FDCWD, last.path_, O_RDONLY);
  if (last.lock_) {
    if (!lock(last.lock_.get(), LOCK_EX | LOCK_NB))
      throw Error(ErrorKind::kConflict, format("the same is under way already, as {}", last.id_),
                  "wait for it, or give --fresh");
    last.verify();
    if (!last.is_sealed_)
      last.writer_ =
          std::make_unique<store::Journal>(store::Journal::reopen(AT_FDCWD, last.path_, last.id_));
    if (!last.is_sealed_ || reuse == Reuse::kAlways) return last;
  }

  ExperimentJournal made(signer, path, hex(random_bytes(6)));
  made.writer_ =
      std::make_unique<store::Journal>(store::Journal::create(AT_FDCWD, made.path_, made.id_));
  made.lock_ = open_at(AT_FDCWD, made.path_, O_RDONLY);
  lock(made.lock_.get(), LOCK_EX);
  opening.insert(opening.begin(), {{"format", store::kJournalFormat}, {"id", made.id_}});
  made.append("created", std::move(opening));
  made.writer_->sync();
  made.verify();
  replace_file(directory.get(), pointer, made.id_);
  return made;
}

std::vector<ExperimentJournal> ExperimentJournal::all(const engine::Context& context,
                                                      const char* kind) {
  const Fd directory = context.local_store().directory(kind);
  const auto signer = std::make_shared<const store::SigningKey>(context.home.local());
  std::vector<ExperimentJournal> found;
  for (const std::string& name : list_directory(directory.get())) {
    if (!name.ends_with(kJournalSuffix)) continue;
    try {
      ExperimentJournal journal(signer, join_path(context.home.local(), kind),
                                name.substr(0, name.size() - kJournalSuffix.size()));
      journal.verify();
      found.push_back(std::move(journal));
    } catch (const Error& error) {
      context.notify({format("warning: {}", error.what())});
    }
  }
  std::ranges::sort(found, std::greater(),
                    [](const ExperimentJournal& one) { return one.opening_["time"].text(); });
  return found;
}

// Only the last line's signature is checked: through the chain of hashes it covers the others.
void ExperimentJournal::verify() {
  std::string last;
  std::string hash = store::no_previous_hash();
  try {
    for_each_line(open_at(AT_FDCWD, path_, O_RDONLY).get(), [&](const std::string& line) {
      const Value event = parse_json(line, "an event");
      if (event["prev"].text() != hash) throw Error("its chain is broken");
      if (last.empty()) opening_ = event;
      hash = sha256_hex(last = line);
    });
    if (!store::is_signed_by(last, key_->public_key()) || opening_["id"].text() != id_)
      throw Error("its signature is wrong");
  } catch (const Error& error) {
    throw Error(format("the journal {} is not as it was written: {}", path_, error.what()),
                "restore it, or begin anew with --fresh");
  }
  if (opening_["format"].integer() > store::kJournalFormat)
    throw Error("a newer Stockade wrote " + path_, "use that one");
  is_sealed_ = store::is_event(last, "seal");
}

void ExperimentJournal::each(std::string_view type,
                             const std::function<void(const Value&)>& take) const {
  for_each_line(open_at(AT_FDCWD, path_, O_RDONLY).get(), [&](const std::string& line) {
    if (store::is_event(line, type)) take(parse_json(line, path_));
  });
}

void ExperimentJournal::append(std::string_view type, Object fields) {
  if (!writer_) throw Error(format("the journal {} is sealed", path_), "begin anew with --fresh");
  writer_->append_signed(*key_, type, std::move(fields));
}

Value ExperimentJournal::once(std::string_view type, const std::string& name,
                              const std::function<Object()>& make) {
  Value found;
  each(type, [&](const Value& event) {
    if (event["name"].text() == name) found = event;
  });
  if (!found.is_null()) return found;
  Object fields = make();
  fields.insert(fields.begin(), {"name", name});
  append(type, fields);
  writer_->sync();
  return fields;
}

void ExperimentJournal::seal() {
  if (!writer_) return;
  writer_->seal(*key_, true, {});
  writer_->sync();
  writer_.reset();
  is_sealed_ = true;
}

}  // namespace stockade::lab
