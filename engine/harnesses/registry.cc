#include "engine/harnesses/registry.h"

#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/digest.h"
#include "base/json.h"

namespace stockade::engine {
namespace {

constexpr int kRegistryFormat = 1;

bool has_mark(const Value& approval, const char* mark) {
  return !approval[mark].is_null() && approval[mark].flag();
}

}  // namespace

Fd Registry::lock_directory(const char* kind) const {
  Fd directory = store_.access().open_at(store_.directory(kind).get(), ".", O_RDONLY);
  store_.lock_exclusively(directory.get(), "another change of harnesses");
  return directory;
}

Value Registry::entry(const char* kind, const std::string& digest) const {
  const std::optional<std::string> text =
      from_hex(digest)
          ? store_.access().read_if_present(store_.directory(kind).get(), digest + ".json")
          : std::nullopt;
  return text ? parse_json(*text, digest) : Value();
}

Value::Array Registry::listed(const char* kind) const {
  const Fd directory = store_.directory(kind);
  Value::Array all;
  for (const std::string& name : store_.access().list_directory(directory.get())) {
    if (const auto text = name.ends_with(".json")
                              ? store_.access().read_if_present(directory.get(), name)
                              : std::nullopt)
      all.push_back(parse_json(*text, name));
  }
  std::ranges::sort(all, {}, [](const Value& one) { return one["time"].text(); });
  return all;
}

Value Registry::save(const policies::Harness& harness, const std::string& by) const {
  const Fd directory = lock_directory("revisions");
  if (Value earlier = revision(harness.digest); !earlier.is_null()) return earlier;
  Value made = Object{{"format", kRegistryFormat},
                      {"digest", harness.digest},
                      {"name", harness.agent["name"]},
                      {"by", by},
                      {"time", utc_text(now_nanoseconds())}};
  store_.access().replace_file_durably(directory.get(), harness.digest + ".jsonl",
                                       harness.folder.to_text());
  store_.access().replace_file_durably(directory.get(), harness.digest + ".json", to_json(made));
  return made;
}

policies::Harness Registry::open(const std::string& digest) const {
  const std::string name = revision(digest)["name"].text();
  policies::Harness harness = policies::Harness::from(
      Folder::from_text(store_.access().read_file(store_.directory("revisions").get(),
                                                  digest + ".jsonl", 2 * Folder::kMostBytes)),
      name);
  if (harness.digest != digest)
    throw Error(format("the stored revision {} no longer has that digest", digest),
                "save and approve it again");
  return harness;
}

bool Registry::matches_saved_revision(const policies::Harness& harness) const {
  return revision(harness.digest).is_null() ||
         open(harness.digest).policy_digest == harness.policy_digest;
}

Value Registry::approve(const policies::Harness& harness, const std::vector<std::string>& grants,
                        const std::string& path, const std::string& by) const {
  save(harness, by);
  if (!matches_saved_revision(harness))
    store_.access().replace_file_durably(store_.directory("revisions").get(),
                                         harness.digest + ".jsonl", harness.folder.to_text());
  Value made = Object{{"format", kRegistryFormat},     {"digest", harness.digest},
                      {"name", harness.agent["name"]}, {"path", path},
                      {"grants", Value::list(grants)}, {"by", by},
                      {"bounded", is_bounded_},        {"time", utc_text(now_nanoseconds())}};
  const Fd directory = lock_directory("approvals");
  store_.access().replace_file_durably(directory.get(), harness.digest + ".json", to_json(made));
  // Without the mark, withdrawing this approval would make an older one current again.
  for (Value older : approvals()) {
    if (older["name"].text() != made["name"].text() || older["digest"].text() == harness.digest ||
        has_mark(older, "superseded"))
      continue;
    older.set("superseded", true);
    store_.access().replace_file_durably(directory.get(), older["digest"].text() + ".json",
                                         to_json(older));
  }
  return made;
}

Value Registry::approval(const std::string& digest) const {
  Value found = approval_by_anyone(digest);
  if (found.is_null() || (has_mark(found, "bounded") && !is_bounded_)) return {};
  return found;
}

bool Registry::is_reserved_by_operator(const std::string& name) const {
  return is_bounded_ && std::ranges::any_of(approvals(), [&](const Value& one) {
           return one["name"].text() == name && !has_mark(one, "bounded");
         });
}

void Registry::withdraw(const std::string& digest) const {
  const Fd directory = lock_directory("approvals");
  store_.access().remove_tree(directory.get(), digest + ".json");
  check(fsync(directory.get()), "sync the approvals");
}

std::map<std::string, std::string> Registry::current() const {
  std::map<std::string, std::string> digests;
  for (const Value& one : approvals()) {
    if (!has_mark(one, "superseded") && (is_bounded_ || !has_mark(one, "bounded")) &&
        !revision(one["digest"].text()).is_null())
      digests[one["name"].text()] = one["digest"].text();
  }
  return digests;
}

}  // namespace stockade::engine
