// Drafts, revisions and approvals.

#include <sys/file.h>
#include <algorithm>
#include "base/digest.h"
#include "base/json.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/harnesses/registry.h"
#include "engine/run/harness_plan.h"
#include "service/worker/call.h"
#include "store/bounded_wait.h"

namespace stockade::service {
namespace {

constexpr int kDraftFormat = 1;

std::string author(const Call& call) {
  return "the caller " + call.principal.name();
}

// The drafts, locked while one is read and then written.
class Drafts {
 public:
  explicit Drafts(const Call& call)
      : directory_(open_at(call.tasks.store().directory("drafts").get(), ".", O_RDONLY)) {
    store::lock_or_give_up(directory_.get(), LOCK_EX, "another edit of a draft");
  }

  std::vector<std::string> names() const {
    std::vector<std::string> all = list_directory(directory_.get());
    std::erase_if(all, [](const std::string& name) { return name.starts_with('.'); });
    return all;
  }
  Value find(const std::string& name) const {
    policies::check_name(name);
    const std::optional<std::string> text = read_if_present(directory_.get(), name);
    return text ? parse_json(*text, name) : Value();
  }
  void save(const Value& draft) const {
    replace_file_durably(directory_.get(), draft["name"].text(), to_json(draft));
  }

 private:
  Fd directory_;
};

Value own_draft(const Call& call, const Drafts& drafts) {
  Value draft = drafts.find(call.text("name"));
  if (!may_read(draft, call.principal))
    throw protocol::Rejection(404, format("there is no draft of {}", call.text("name")),
                              "write one");
  return draft;
}

void check_version(const Call& call, int64_t version) {
  if (call.body["expected_version"].integer() != version)
    throw protocol::Rejection(409,
                              format("the draft is at version {}, not {}", version,
                                     call.body["expected_version"].integer()),
                              "read it again");
}

Folder folder_of(const Value& draft) {
  Folder folder;
  const std::vector<std::string> listed = draft["executable"].texts();
  const std::set<std::string> executable(listed.begin(), listed.end());
  for (const auto& [path, text] : draft["files"].members()) {
    const bool is_plain = !path.empty() && "/" + path == normal_path("/" + path) &&
                          printable(path) == path && path.size() <= NAME_MAX;
    if (!is_plain || folder.files.size() == Folder::kMostFiles)
      throw Error(format("\"{}\" is no path within a folder, or one too many", path),
                  "write it as checks/a.py");
    folder.files[path] = {text.text(), executable.contains(path)};
  }
  for (const auto& [path, file] : folder.files) {
    for (std::string above = parent_path(path); !above.empty(); above = parent_path(above)) {
      if (folder.files.contains(above))
        throw Error(format("{} is both a file and a directory", above), "rename one");
    }
  }
  return folder;
}

void show_draft(Call& call) {
  call.answer(own_draft(call, Drafts(call)));
}

// A name is its last author's.
void write_draft(Call& call) {
  const std::string name = call.text("name");
  const Drafts drafts(call);
  const Value old = drafts.find(name);
  Value::Array holders = engine::Registry(call.principal.context).revisions();
  if (!old.is_null()) holders = {old};
  for (const Value& holder : holders) {
    if (holder["name"].text() == name && holder["by"].text() != author(call) &&
        !call.principal.allowance.sees_all())
      throw protocol::Rejection(403, format("the name {} is another's", name), "choose another");
  }
  const int64_t version = old.is_null() ? 0 : old["version"].integer();
  check_version(call, version);
  const Value draft = Object{
      {"format", kDraftFormat},
      {"name", name},
      {"version", version + 1},
      {"by", author(call)},
      {"files", call.body["files"]},
      {"executable", call.body["executable"].is_null() ? Value::Array() : call.body["executable"]}};
  folder_of(draft);
  drafts.save(draft);
  call.answer(draft);
}

Value with_standing(Value revision, const engine::Registry& registry) {
  const std::string digest = revision["digest"].text();
  const Value anybodys = registry.anybodys_approval(digest);
  revision.add("approved", !registry.approval(digest).is_null());
  revision.add("approved_by", anybodys.is_null() ? anybodys : anybodys["by"]);
  return revision;
}

std::vector<std::string> asks_of(const Call& call, const policies::Harness& harness) {
  return harness.asks(policies::Config::load(call.principal.context.home.config),
                      policies::Harness::Judged::kByCallerToo);
}

void save_revision(Call& call) {
  const Drafts drafts(call);
  const Value draft = own_draft(call, drafts);
  check_version(call, draft["version"].integer());
  const policies::Harness harness = policies::Harness::from(folder_of(draft), draft["name"].text());
  if (harness.agent["name"].text() != draft["name"].text())
    throw Error("agent.toml has another name than its draft", "make them the same");
  policies::Policy policy = harness.policy;
  engine::rehearse(harness, policy, policies::Config::load(call.principal.context.home.config),
                   false);
  const engine::Registry registry(call.principal.context);
  Value revision = with_standing(registry.save(harness, draft["by"].text()), registry);
  revision.add("asks", Value::list(asks_of(call, harness)));
  call.answer(revision, 201);
}

policies::Harness open_revision(const Call& call, const engine::Registry& registry,
                                const std::string& digest) {
  if (!may_read(registry.revision(digest), call.principal))
    throw protocol::Rejection(404, format("there is no revision {}", digest),
                              "see GET /v1/harnesses");
  return registry.open(digest);
}

void show_revision(Call& call) {
  const engine::Registry registry(call.principal.context);
  const policies::Harness harness = open_revision(call, registry, call.text("digest"));
  Value revision = with_standing(registry.revision(harness.digest), registry);
  Value files = Object{};
  for (const auto& [path, file] : harness.folder.files)
    files.add(as_utf8(path), as_utf8(file.bytes));
  revision.add("asks", Value::list(asks_of(call, harness)));
  revision.add("files", std::move(files));
  call.answer(revision);
}

// Against the revision that is approved now, unless another is named.
void compare_revisions(Call& call) {
  const engine::Registry registry(call.principal.context);
  const policies::Harness after = open_revision(call, registry, call.text("digest"));
  const std::string against =
      call.text("against", registry.current()[after.agent["name"].text()].c_str());
  const std::optional<policies::Harness> before =
      against.empty() ? std::nullopt : std::optional(open_revision(call, registry, against));
  std::map<std::string, std::array<const Folder::File*, 2>> pairs;
  for (const auto& [path, file] : after.folder.files) pairs[path][1] = &file;
  const Folder none;
  for (const auto& [path, file] : (before ? before->folder : none).files) pairs[path][0] = &file;
  const auto shown = [](const Folder::File* file) -> Value {
    if (!file) return {};
    return Object{{"text", as_utf8(file->bytes)},
                  {"executable", file->is_executable},
                  {"sha256", sha256_hex(file->bytes)}};
  };
  Value files = Value::Array{};
  for (const auto& [path, pair] : pairs) {
    if (to_json(shown(pair[0])) != to_json(shown(pair[1])))
      files.push(Object{{"path", path}, {"before", shown(pair[0])}, {"after", shown(pair[1])}});
  }
  std::vector<std::string> asks = asks_of(call, after);
  const std::vector<std::string> had = before ? asks_of(call, *before) : std::vector<std::string>();
  std::erase_if(asks, [&](const std::string& ask) { return std::ranges::count(had, ask) > 0; });
  call.answer(Object{{"against", against.empty() ? Value() : against},
                     {"new_asks", Value::list(asks)},
                     {"files", std::move(files)}});
}

void refuse_the_operators(const engine::Registry& registry, const std::string& name) {
  if (registry.is_the_operators(name))
    throw protocol::Rejection(403, format("the operator has approved a revision of {}", name),
                              "leave its approvals to the operator");
}

void approve_revision(Call& call) {
  const engine::Registry registry(call.principal.context);
  const policies::Harness harness = open_revision(call, registry, call.text("digest"));
  check_allowed(harness, call.principal);
  refuse_the_operators(registry, harness.agent["name"].text());
  const Value earlier = registry.approval(harness.digest);
  registry.approve(harness, asks_of(call, harness), earlier.is_null() ? "" : earlier["path"].text(),
                   author(call));
  call.answer(with_standing(registry.revision(harness.digest), registry));
}

void withdraw_approval(Call& call) {
  const engine::Registry registry(call.principal.context);
  const std::string digest = call.text("digest");
  if (registry.revision(digest).is_null())
    throw protocol::Rejection(404, format("there is no revision {}", digest),
                              "see GET /v1/harnesses");
  refuse_the_operators(registry, registry.revision(digest)["name"].text());
  registry.withdraw(digest);
  call.answer(with_standing(registry.revision(digest), registry));
}

// Null if the caller could not run it.
Value as_offered(const Call& call, const engine::Registry& registry, const std::string& digest) {
  try {
    const policies::Harness harness = registry.open(digest);
    check_allowed(harness, call.principal);
    return Object{{"digest", digest},
                  {"description", harness.agent["description"]},
                  {"input_schema", harness.agent["input_schema"]},
                  {"output_schema", harness.agent["output_schema"]}};
  } catch (const Error&) {
    return {};
  }
}

void list_harnesses(Call& call) {
  struct Listed {
    Value approved;
    Value draft_version;
    Value::Array revisions;
  };
  const engine::Registry registry(call.principal.context);
  std::map<std::string, Listed> by_name;
  for (const auto& [name, digest] : registry.current()) {
    if (Value offered = as_offered(call, registry, digest); !offered.is_null())
      by_name[name].approved = std::move(offered);
  }
  for (const Value& revision : registry.revisions()) {
    if (may_read(revision, call.principal))
      by_name[revision["name"].text()].revisions.push_back(with_standing(revision, registry));
  }
  const Drafts drafts(call);
  for (const std::string& name : drafts.names()) {
    if (const Value draft = drafts.find(name); may_read(draft, call.principal))
      by_name[name].draft_version = draft["version"];
  }
  Value all = Value::Array{};
  for (const auto& [name, one] : by_name)
    all.push(Object{{"name", name},
                    {"approved", one.approved},
                    {"draft_version", one.draft_version},
                    {"revisions", one.revisions}});
  call.answer(Object{{"harnesses", std::move(all)}});
}

constexpr auto kHarnessOperations = std::to_array<Operation>({
    {"list_harnesses", "run read approve", list_harnesses},
    {"show_draft", "read run", show_draft},
    {"write_draft", "run", write_draft},
    {"save_revision", "run", save_revision},
    {"show_revision", "read approve", show_revision},
    {"compare_revisions", "read approve", compare_revisions},
    {"approve_revision", "approve", approve_revision},
    {"withdraw_approval", "approve", withdraw_approval},
});

}  // namespace

bool may_read(const Value& revision, const Principal& principal) {
  const policies::Allowance& allowance = principal.allowance;
  return !revision.is_null() && (allowance.sees_all() || allowance.scopes.contains("approve") ||
                                 revision["by"].text() == "the caller " + allowance.name);
}

std::span<const Operation> harness_operations() {
  return kHarnessOperations;
}

}  // namespace stockade::service
