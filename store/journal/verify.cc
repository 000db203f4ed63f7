#include "store/journal/verify.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/digest.h"
#include "base/error.h"
#include "base/json.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "store/journal/journal.h"
#include "store/task_record.h"

namespace stockade::store {
namespace {

constexpr size_t kMostProblems = 20;
constexpr std::string_view kExportLead = R"({"export":)";

// Takes a task's journals line by line. A bad line is noted, and the rest are still read.
class Verifier {
 public:
  Verifier(std::string task_id, const std::string& public_key) : public_key_(public_key) {
    verdict_.task_id = std::move(task_id);
  }

  void begin_journal(const std::string& name) {
    name_ = name;
    count_ = 0;
    last_hash_ = no_previous_hash();
    seal_ = {};
    ++verdict_.journals;
  }

  void take(const std::string& line) {
    try {
      examine(line);
    } catch (const Error& error) {
      note(format("{}:{}: {}", name_, count_ + 1, error.what()));
    }
    ++count_;
    ++verdict_.events;
    last_hash_ = sha256_hex(line);
  }

  void end_journal(const std::string& torn) {
    if (!torn.empty()) note(format("{}:{}: the last line is torn", name_, count_ + 1));
    if (seal_.is_null()) note(format("{}: there is no seal after its {} events", name_, count_));
  }

  // `digest_of` returns the digest of an attachment, or "" if the file is missing.
  void check_attachments(const std::function<std::string(const std::string&)>& digest_of) {
    if (seal_.is_null()) return;
    for (const char* name : kAttachments) {
      const Value& sealed = seal_["digests"][name];
      if (digest_of(name) != (sealed.is_null() ? "" : sealed.text())) {
        note(format("{} is not what was sealed", name));
      }
    }
  }

  void check_citations() {
    for (const std::string& cited : cited_) {
      if (!seals_.contains(cited)) note(format("the journal with the seal {} is missing", cited));
    }
  }

  void note(std::string problem) {
    if (verdict_.problems.size() < kMostProblems) verdict_.problems.push_back(std::move(problem));
  }
  Verdict verdict() const { return verdict_; }

 private:
  void examine(const std::string& line) {
    if (!seal_.is_null()) throw Error("it follows the seal");
    const Value event = parse_json(line, "the event");
    if (event["seq"].as<uint64_t>() != count_ || event["prev"].text() != last_hash_) {
      throw Error("the chain is broken: this line or the one before was changed, moved or removed");
    }
    if (count_ == 0 && event["format"].integer() > kJournalFormat) {
      throw Error("a newer Stockade wrote it");
    }
    if (count_ == 0 && !event["cites"].is_null()) cited_.insert(event["cites"].text());
    if (event["type"].text() != "seal") return;

    if (event["public_key"].text() != public_key_) {
      throw Error(format("it is sealed with another key, {}", event["public_key"].text()));
    }
    if (!is_signed_by(line, public_key_)) throw Error("the seal's signature is wrong");
    seal_ = event;
    seals_.insert(sha256_hex(line));
    if (verdict_.task_id.empty()) verdict_.task_id = event["task"].text();
    if (event["task"].text() != verdict_.task_id) throw Error("it is another task's seal");
    if (!event["complete"].flag()) throw Error("it is sealed as incomplete: events may be missing");
  }

  const std::string& public_key_;
  Verdict verdict_;
  std::string name_;
  uint64_t count_ = 0;
  std::string last_hash_;
  Value seal_;
  std::set<std::string> seals_;
  std::set<std::string> cited_;
};

// An export is a header, pieces of files, and a signed digest of all those lines.
class ExportReader {
 public:
  explicit ExportReader(const std::string& public_key)
      : public_key_(public_key), verifier_("", public_key) {}

  void take(const std::string& line) {
    try {
      if (is_signed_) throw Error("it follows the signature");
      const Value entry = parse_json(line, "the line");
      if (!entry["file"].is_null()) {
        take_piece(entry["file"].text(), from_base64(entry["base64"].text()).value_or(""));
      } else if (!entry["journal"].is_null()) {
        take_event(entry["journal"].text(), entry["line"].text());
      } else if (!entry["sha256"].is_null()) {
        is_signed_ = entry["sha256"].text() == all_.hex_digest() && is_signed_by(line, public_key_);
      }
    } catch (const Error& error) {
      verifier_.note(format("the export: {}", error.what()));
    }
    all_.add(line + "\n");
  }

  Verdict finish(const std::string& torn) {
    verifier_.end_journal(torn);
    if (!is_signed_)
      verifier_.note("the export was changed or cut short, or another key signed it");
    verifier_.check_citations();
    verifier_.check_attachments([&](const std::string& name) {
      return files_.contains(name) ? files_.at(name).hex_digest() : "";
    });
    return verifier_.verdict();
  }

 private:
  void take_piece(const std::string& name, const std::string& bytes) {
    if (std::ranges::count(kAttachments, name) > 0) files_[name].add(bytes);
  }

  void take_event(const std::string& journal, const std::string& line) {
    if (journal != journal_) {
      if (!journal_.empty()) verifier_.end_journal("");
      verifier_.begin_journal(journal_ = journal);
    }
    verifier_.take(line);
  }

  const std::string& public_key_;
  Verifier verifier_;
  Sha256 all_;
  std::map<std::string, Sha256> files_;
  std::string journal_;
  bool is_signed_ = false;
};

}  // namespace

Verdict verify_task(const TaskRecord& record, const std::string& public_key) {
  Verifier verifier(record.id(), public_key);
  for (const std::string& name : journal_files(record.fd(), record.access())) {
    verifier.begin_journal(name);
    const Fd file = record.open_if_present(name);
    verifier.end_journal(
        file ? for_each_line(file.get(), [&](const auto& line) { verifier.take(line); }) : "");
  }
  verifier.check_citations();
  verifier.check_attachments([&](const std::string& name) {
    const Fd file = record.open_if_present(name);
    return file ? sha256_of_file(file.get()) : "";
  });
  return verifier.verdict();
}

Verdict verify_file(int fd, const std::string& public_key) {
  ExportReader exported(public_key);
  Verifier bare("", public_key);
  bare.begin_journal("the journal");
  std::optional<bool> is_export;
  const std::string torn = for_each_line(fd, [&](const std::string& line) {
    if (!is_export) is_export = line.starts_with(kExportLead);
    if (*is_export) {
      exported.take(line);
    } else {
      bare.take(line);
    }
  });
  if (is_export == true) return exported.finish(torn);
  bare.end_journal(torn);
  return bare.verdict();
}

void export_task(const TaskRecord& record, const SigningKey& key, int output) {
  Sha256 all;
  const auto put = [&](Object members) {
    const std::string line = to_json(std::move(members)) + "\n";
    all.add(line);
    write_all(output, line);
  };
  put({{"export", 1}});
  for (const std::string& name : journal_files(record.fd(), record.access())) {
    const auto put_line = [&](const std::string& line) {
      put({{"journal", name}, {"line", line}});
    };
    const std::string torn = for_each_line(record.open(name).get(), put_line);
    if (!torn.empty()) put_line(torn);
  }
  std::string piece(48 << 10, '\0');
  for (const char* name : kAttachments) {
    const Fd file = record.open_if_present(name);
    for (size_t size = 1; file && size > 0;) {
      size = check(read(file.get(), piece.data(), piece.size()), "read {}", name);
      put({{"file", name}, {"base64", base64({piece.data(), size})}});
    }
  }
  write_all(output, key.signed_line({{"sha256", all.hex_digest()}}) + "\n");
}

}  // namespace stockade::store
