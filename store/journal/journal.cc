#include "store/journal/journal.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/clock.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/json.h"
#include "base/path.h"

namespace stockade::store {
namespace {

constexpr off_t kRoomForEnding = 32 << 10;

}  // namespace

std::string no_previous_hash() {
  return hex(std::string(crypto_hash_sha256_BYTES, '\0'));
}

std::vector<std::string> journal_files(int directory, const FileAccess& access) {
  std::vector<std::string> files;
  if (const Fd others = access.descend(directory, kOtherJournals)) {
    for (const std::string& name : access.list_directory(others.get())) {
      if (!name.starts_with('.')) files.push_back(join_path(kOtherJournals, name));
    }
  }
  std::ranges::sort(files);
  files.emplace_back(kJournalFile);
  return files;
}

bool is_event(std::string_view line, std::string_view type) {
  constexpr std::string_view kLead = R"("type":")";
  const size_t at = line.find(kLead);
  return at != std::string_view::npos &&
         line.substr(at + kLead.size()).starts_with(format("{}\"", type));
}

Journal::Journal(Fd file, std::string task_id)
    : file_(std::move(file)), task_id_(std::move(task_id)), last_hash_(no_previous_hash()) {}

Journal Journal::create(int directory, const std::string& name, const std::string& task_id) {
  Fd file = open_at(directory, name, O_WRONLY | O_APPEND | O_CREAT | O_EXCL, 0600);
  if (fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, kRoomForEnding) < 0 && errno != EOPNOTSUPP) {
    throw Error::from_errno(errno, "set aside room for the journal");
  }
  return {std::move(file), task_id};
}

Journal Journal::reopen(int directory, const std::string& name, const std::string& task_id) {
  Journal journal(open_at(directory, name, O_RDWR | O_APPEND | O_CREAT, 0600), task_id);
  const std::string torn = for_each_line(journal.file_.get(), [&](const std::string& line) {
    ++journal.count_;
    journal.size_ += static_cast<off_t>(line.size() + 1);
    journal.last_hash_ = sha256_hex(line);
    journal.is_sealed_ = is_event(line, "seal");
  });
  journal.torn_bytes_ = torn.size();
  if (!torn.empty() && !journal.is_sealed_) {
    check(ftruncate(journal.file_.get(), journal.size_), "cut off a torn line");
  }
  return journal;
}

Object Journal::event(std::string_view type, Object fields) const {
  fields.insert(fields.begin(), {{"seq", count_},
                                 {"time", utc_text(now_nanoseconds())},
                                 {"type", type},
                                 {"prev", last_hash_}});
  return fields;
}

void Journal::write_line(const std::string& line) {
  try {
    write_all(file_.get(), line + "\n");
  } catch (const Error& error) {
    std::ignore = ftruncate(file_.get(), size_);
    throw error.at("the journal");
  }
  ++count_;
  size_ += static_cast<off_t>(line.size() + 1);
  last_hash_ = sha256_hex(line);
}

void Journal::append(std::string_view type, Object fields) {
  write_line(to_json(event(type, std::move(fields))));
  // Keep space reserved ahead of the events. If that fails, the earlier reserve must suffice.
  if (size_ < reserved_at_ + (kRoomForEnding / 4)) return;
  fallocate(file_.get(), FALLOC_FL_KEEP_SIZE, size_, 2 * kRoomForEnding);
  reserved_at_ = size_;
}

void Journal::append_signed(const SigningKey& key, std::string_view type, Object fields) {
  write_line(key.signed_line(event(type, std::move(fields))));
}

void Journal::seal(const SigningKey& key, bool complete, Object digests) {
  write_line(key.signed_line(event("seal", {{"task", task_id_},
                                            {"count", count_},
                                            {"complete", complete},
                                            {"digests", std::move(digests)}})));
  is_sealed_ = true;
  check(ftruncate(file_.get(), size_), "give back the journal's spare room");
}

void Journal::sync() const {
  check(fdatasync(file_.get()), "sync the journal");
}

}  // namespace stockade::store
