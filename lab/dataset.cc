#include "lab/dataset.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/digest.h"
#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/os/links.h"
#include "base/path.h"
#include "base/text.h"
#include "lab/answer_files.h"
#include "lab/rows.h"
#include "protocol/harness.h"
#include "store/store.h"

namespace stockade::lab {
namespace {

constexpr size_t kMostCases = 1'000'000;
constexpr size_t kLongestId = 200;

std::string as_text(const Value& value) {
  return value.is<std::string>() ? value.text() : to_json(value);
}

// A dataset may come from anyone, so it must not give a task a folder elsewhere on the host.
std::string workspace_in(const std::string& directory, const std::string& written) {
  const std::string found = real_path(join_path(directory, written));
  const std::optional<struct stat> status =
      found.empty() ? std::nullopt : status_at(AT_FDCWD, found);
  if (!status || !S_ISDIR(status->st_mode) || !path_within(found, directory))
    throw Error(format("workspace: {} is no folder within {}", written, directory),
                "name one beside the dataset");
  return found;
}

// A misspelt "expected" would be ignored, and the case would then pass with any answer.
void refuse_misspelt(const Value& row) {
  for (const auto& [key, value] : row.members()) {
    const std::optional<std::string> meant = closest(key, {"expected", "workspace"});
    if (meant && !row.find(*meant) && key.find(*meant) == std::string::npos)
      throw Error(format("\"{}\" is not read", key),
                  format("did you mean \"{}\"? If not, rename it", *meant));
  }
}

Value case_from(const Value& row, size_t index) {
  refuse_misspelt(row);
  const std::string input = row["input"].is_null() ? "" : as_text(row["input"]);
  const std::string id =
      row["id"].is_null() ? std::to_string(index + 1) : std::string(trim(as_text(row["id"])));
  if (trim(input).empty()) throw Error("the case has no input", "give it one, or take it out");
  if (input.size() > protocol::kLongestHarnessText)
    throw Error("the input is longer than 1MiB", "put it in the case's workspace");
  if (id.empty() || id.size() > kLongestId || row["id"].is<Object>() ||
      row["id"].is<Value::Array>())
    throw Error(format("an id is a text or a number of 1 to {} bytes", kLongestId), "write it so");
  Value meaning = Object{{"id", id}, {"input", input}};
  if (!row["expected"].is_null()) meaning.add("expected", trim(as_text(row["expected"])));
  if (!row["workspace"].is_null()) meaning.add("workspace", trim(as_text(row["workspace"])));
  return meaning;
}

Fd unlinked_file(const engine::Context& context) {
  const Fd directory = context.local_store().directory("evaluations");
  const std::string name = ".cases-" + hex(random_bytes(8));
  Fd file = open_at(directory.get(), name, O_RDWR | O_CREAT | O_EXCL, 0600);
  check(unlinkat(directory.get(), name.c_str(), 0), "remove {}", name);
  return file;
}

}  // namespace

std::string Case::fingerprint() const {
  return sha256_hex(format("{}\n{}", workspace, trim(input))).substr(0, 24);
}

Dataset::Dataset(const std::string& path, const engine::Context& context)
    : name_(path), path_(context.caller.expand(path)), copy_(unlinked_file(context)) {
  Sha256 hash;
  hash.add("stockade dataset 1\n");
  std::set<std::string> unused;
  {
    const AsCaller as_caller(context.caller);
    const std::string directory = real_path(parent_path(path_));
    const Fd file = open_if_present(AT_FDCWD, path_, O_RDONLY | O_NOCTTY);
    if (!file)
      throw Error(ErrorKind::kNotFound, format("there is no dataset {}", path),
                  "name a file of JSON Lines or CSV");
    for_each_row(file.get(), name_, [&](const Value& row) {
      try {
        if (size_ == kMostCases)
          throw Error(format("there are more than {} cases", kMostCases), "split them");
        Value stored = case_from(row, size_++);
        hash.add(to_json(stored) + "\n");
        stored.set("workspace", stored.find("workspace")
                                    ? workspace_in(directory, stored["workspace"].text())
                                    : "");
        stored.add("line", row.line());
        write_all(copy_.get(), to_byte_json(stored) + "\n");
      } catch (const Error& error) {
        throw error.at(format("{}:{}", name_, row.line()));
      }
      for (const Value::Member& member : row.members()) {
        if (!is_among(member.key, "id input expected workspace") && unused.size() < 10)
          unused.insert(member.key.substr(0, 40));
      }
    });
  }
  if (size_ == 0) throw Error(format("{} has no case", name_), "add a row with an input");
  digest_ = hash.hex_digest();
  check_ids();
  AnswerFiles(context).add(AnswerFiles::kDatasets, path_);
  if (unused.empty()) return;
  context.notify({.text = format("{}: only id, input, expected and workspace are read, and not: {}",
                                 name_, join(unused, ", ")),
                  .show = engine::Notice::Show::kUnlessQuiet});
}

// Compares hashes first, so that only the ids whose hashes clash are held in memory.
void Dataset::check_ids() const {
  const std::hash<std::string> hash;
  std::vector<size_t> hashes;
  for_each([&](const Case& one) { hashes.push_back(hash(one.id)); });
  std::ranges::sort(hashes);
  std::map<std::string, int> first_lines;
  for_each([&](const Case& one) {
    if (std::ranges::equal_range(hashes, hash(one.id)).size() == 1) return;
    if (const auto [earlier, is_new] = first_lines.emplace(one.id, one.line); !is_new)
      throw Error(format("line {} has the id \"{}\" too", earlier->second, one.id),
                  "give each case its own");
  });
}

void Dataset::for_each(const std::function<void(const Case&)>& take) const {
  check(lseek(copy_.get(), 0, SEEK_SET), "go back to the first case");
  size_t index = 0;
  for_each_line(copy_.get(), [&](const std::string& line) {
    const Value stored = parse_byte_json(line);
    Case one{index++, stored["line"].as<int>(),  stored["id"].text(), stored["input"].text(),
             {},      stored["workspace"].text()};
    if (stored.find("expected")) one.expected = stored["expected"].text();
    try {
      take(one);
    } catch (const Error& error) {
      throw error.at(format("{}:{}", name_, one.line));
    }
  });
}

Value Dataset::described() const {
  return Object{{"path", path_}, {"digest", digest_}, {"cases", size_}};
}

}  // namespace stockade::lab
