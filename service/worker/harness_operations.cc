// The operations on harnesses. A caller edits a draft, saves it as a revision that never changes,
// and has the revision approved before it can run.

#include <sys/file.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/digest.h"
#include "base/json.h"
#include "base/os/bounded_wait.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/harnesses/registry.h"
#include "engine/run/harness_plan.h"
#include "service/worker/call.h"
#include "service/worker/submission.h"

namespace stockade::service {
namespace {

constexpr int kDraftFormat = 1;

// `work` is a draft or a revision, or null.
bool may_read(const Value& work, const Principal& principal) {
  return !work.is_null() && principal.may_read_work_of(work["by"].text());
}

// The stored drafts. They are locked while this exists, so that two edits cannot both pass the
// check of a draft's version.
class Drafts {
 public:
  explicit Drafts(const Call& call)
      : access_(call.principal.broker),
        directory_(access_.open_at(call.tasks.store().directory("drafts").get(), ".", O_RDONLY)) {
    lock_or_give_up(directory_.get(), LOCK_EX, "another edit of a draft", {});
  }

  std::vector<std::string> names() const {
    std::vector<std::string> all = access_.list_directory(directory_.get());
    std::erase_if(all, [](const std::string& name) { return name.starts_with('.'); });
    return all;
  }
  // Returns null if there is no such draft.
  Value find(const std::string& name) const {
    policies::check_name(name);
    const std::optional<std::string> text = access_.read_if_present(directory_.get(), name);
    return text ? parse_json(*text, name) : Value();
  }
  void save(const Value& draft) const {
    access_.replace_file_durably(directory_.get(), draft["name"].text(), to_json(draft));
  }

 private:
  const FileAccess& access_;
  Fd directory_;
};

Error no_such_revision(const std::string& digest) {
  return Error(ErrorKind::kNotFound, format("there is no revision {}", digest),
               "see GET /v1/harnesses");
}

Value own_draft(const Call& call, const Drafts& drafts) {
  Value draft = drafts.find(call.text("name"));
  if (!may_read(draft, call.principal))
    throw Error(ErrorKind::kNotFound, format("there is no draft of {}", call.text("name")),
                "write one");
  return draft;
}

void check_version(const Call& call, int64_t version) {
  if (call.body["expected_version"].integer() != version)
    throw Error(ErrorKind::kConflict,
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

constexpr Operation kShowDraft{
    .name = "show_draft",
    .route = "GET /v1/harnesses/{name}/draft",
    .summary = "A draft.",
    .scopes = "read run",
    .handle = show_draft,
    .interface = R"toml(
answers.200 = "Draft"

[schemas.Draft]
type = "object"
required = ["name", "version", "files", "executable"]
properties = { name.type = "string", version.type = "integer", files = { type = "object", additionalProperties.type = "string" } }
)toml",
};

// A name belongs to the author of its draft, or with no draft to the author of its revisions.
void write_draft(Call& call) {
  const std::string name = call.text("name");
  const Drafts drafts(call);
  const Value old = drafts.find(name);
  Value::Array holders = engine::Registry(call.context).revisions();
  if (!old.is_null()) holders = {old};
  for (const Value& holder : holders) {
    if (holder["name"].text() == name && holder["by"].text() != call.principal.signature() &&
        !call.principal.allowance.sees_all())
      throw Error(ErrorKind::kForbidden, format("the name {} is another's", name),
                  "choose another");
  }
  const int64_t version = old.is_null() ? 0 : old["version"].integer();
  check_version(call, version);
  const Value draft = Object{
      {"format", kDraftFormat},
      {"name", name},
      {"version", version + 1},
      {"by", call.principal.signature()},
      {"files", call.body["files"]},
      {"executable", call.body["executable"].is_null() ? Value::Array() : call.body["executable"]}};
  folder_of(draft);  // Throws if a path is wrong.
  drafts.save(draft);
  call.answer(draft);
}

constexpr Operation kWriteDraft{
    .name = "write_draft",
    .route = "PUT /v1/harnesses/{name}/draft",
    .summary = "Replace a draft. Its first expected_version is 0.",
    .scopes = "run",
    .handle = write_draft,
    .interface = R"toml(
body = "NewDraft"
answers.200 = "Draft"

[schemas.NewDraft]
type = "object"
additionalProperties = false
required = ["expected_version", "files"]
[schemas.NewDraft.properties]
expected_version = { type = "integer", minimum = 0 }
files = { type = "object", description = "Each file's text, by its path.", maxProperties = 1000, additionalProperties.type = "string" }
executable = { type = "array", maxItems = 1000, items.type = "string" }
)toml",
};

Value with_approval(Value revision, const engine::Registry& registry) {
  const std::string digest = revision["digest"].text();
  const Value anybodys = registry.approval_by_anyone(digest);
  revision.add("approved", !registry.approval(digest).is_null());
  revision.add("approved_by", anybodys.is_null() ? anybodys : anybodys["by"]);
  return revision;
}

std::vector<std::string> asks_of(const Call& call, const policies::Harness& harness) {
  return harness.asks(policies::Config::load(call.context.home.config, call.principal.broker),
                      policies::Harness::CallerChecks::kByCallerToo);
}

void save_revision(Call& call) {
  const Drafts drafts(call);
  const Value draft = own_draft(call, drafts);
  check_version(call, draft["version"].integer());
  const policies::Harness harness = policies::Harness::from(folder_of(draft), draft["name"].text());
  if (harness.agent["name"].text() != draft["name"].text())
    throw Error("agent.toml has another name than its draft", "make them the same");
  policies::Policy policy = harness.policy;
  engine::check_harness_can_run(
      call.context, policies::Config::load(call.context.home.config, call.principal.broker),
      harness, policy, false);
  const engine::Registry registry(call.context);
  Value revision = with_approval(registry.save(harness, draft["by"].text()), registry);
  revision.add("asks", Value::list(asks_of(call, harness)));
  call.answer(revision, 201);
}

constexpr Operation kSaveRevision{
    .name = "save_revision",
    .route = "POST /v1/harnesses/{name}/revisions",
    .summary = "Validate the draft, and keep it as a revision.",
    .scopes = "run",
    .handle = save_revision,
    .interface = R"toml(
body = "Version"
answers.201 = "Revision"

[schemas.Version]
type = "object"
additionalProperties = false
required = ["expected_version"]
properties.expected_version = { type = "integer", minimum = 0 }
)toml",
};

policies::Harness open_revision(const Call& call, const engine::Registry& registry,
                                const std::string& digest) {
  if (!may_read(registry.revision(digest), call.principal)) throw no_such_revision(digest);
  return registry.open(digest);
}

void show_revision(Call& call) {
  const engine::Registry registry(call.context);
  const policies::Harness harness = open_revision(call, registry, call.text("digest"));
  Value revision = with_approval(registry.revision(harness.digest), registry);
  Value files = Object{};
  for (const auto& [path, file] : harness.folder.files)
    files.add(as_utf8(path), as_utf8(file.bytes));
  revision.add("asks", Value::list(asks_of(call, harness)));
  revision.add("files", std::move(files));
  call.answer(revision);
}

constexpr Operation kShowRevision{
    .name = "show_revision",
    .route = "GET /v1/revisions/{digest}",
    .summary = "A revision, with its files.",
    .scopes = "read approve",
    .handle = show_revision,
    .interface = R"toml(
answers.200 = "Revision"

[schemas.Revision]
type = "object"
required = ["digest", "name", "by", "time", "approved"]
properties = { digest.type = "string", approved.type = "boolean", approved_by.type = ["string", "null"], asks = { type = "array", items.type = "string" }, files.type = "object" }
)toml",
};

void compare_revisions(Call& call) {
  const engine::Registry registry(call.context);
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

constexpr Operation kCompareRevisions{
    .name = "compare_revisions",
    .route = "GET /v1/revisions/{digest}/diff",
    .summary = "How it differs from another; by default, the approved one.",
    .scopes = "read approve",
    .handle = compare_revisions,
    .interface = R"toml(
parameters.against = { in = "query", schema = { type = "string", pattern = "^[0-9a-f]{64}$" } }
answers.200 = "Comparison"

[schemas.Comparison]
type = "object"
required = ["against", "new_asks", "files"]
properties.files = { type = "array", items = { type = "object", required = ["path", "before", "after"] } }
)toml",
};

void check_not_the_operators(const engine::Registry& registry, const std::string& name) {
  if (registry.is_reserved_by_operator(name))
    throw Error(ErrorKind::kForbidden, format("the operator has approved a revision of {}", name),
                "leave its approvals to the operator");
}

void approve_revision(Call& call) {
  const engine::Registry registry(call.context);
  const policies::Harness harness = open_revision(call, registry, call.text("digest"));
  check_allowed(harness, call.principal);
  check_not_the_operators(registry, harness.agent["name"].text());
  const Value earlier = registry.approval(harness.digest);
  registry.approve(harness, asks_of(call, harness), earlier.is_null() ? "" : earlier["path"].text(),
                   call.principal.signature());
  call.answer(with_approval(registry.revision(harness.digest), registry));
}

constexpr Operation kApproveRevision{
    .name = "approve_revision",
    .route = "PUT /v1/revisions/{digest}/approval",
    .summary =
        "Approve it. It is then the one that its name runs; for the operator, only if the operator "
        "approved it.",
    .scopes = "approve",
    .handle = approve_revision,
    .interface = R"(answers.200 = "Revision")",
};

void withdraw_approval(Call& call) {
  const engine::Registry registry(call.context);
  const std::string digest = call.text("digest");
  if (registry.revision(digest).is_null()) throw no_such_revision(digest);
  check_not_the_operators(registry, registry.revision(digest)["name"].text());
  registry.withdraw(digest);
  call.answer(with_approval(registry.revision(digest), registry));
}

constexpr Operation kWithdrawApproval{
    .name = "withdraw_approval",
    .route = "DELETE /v1/revisions/{digest}/approval",
    .summary = "Withdraw that.",
    .scopes = "approve",
    .handle = withdraw_approval,
    .interface = R"(answers.200 = "Revision")",
};

// Returns what a caller needs to run an approved revision, or null if the caller may not run it.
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
  const engine::Registry registry(call.context);
  std::map<std::string, Listed> by_name;
  for (const auto& [name, digest] : registry.current()) {
    if (Value offered = as_offered(call, registry, digest); !offered.is_null())
      by_name[name].approved = std::move(offered);
  }
  for (const Value& revision : registry.revisions()) {
    if (may_read(revision, call.principal))
      by_name[revision["name"].text()].revisions.push_back(with_approval(revision, registry));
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

constexpr Operation kListHarnesses{
    .name = "list_harnesses",
    .route = "GET /v1/harnesses",
    .summary = "The harnesses that the caller may run or review.",
    .scopes = "run read approve",
    .handle = list_harnesses,
    .interface = R"toml(
answers.200 = "Harnesses"

[schemas.Harnesses]
type = "object"
required = ["harnesses"]
[schemas.Harnesses.properties.harnesses]
type = "array"
items.type = "object"
items.required = ["name", "approved", "draft_version", "revisions"]
items.properties = { approved.type = ["object", "null"], revisions = { type = "array", items."$ref" = "#/components/schemas/Revision" } }
)toml",
};

}  // namespace

std::span<const Operation> harness_operations() {
  static constexpr std::array kAll = {kListHarnesses,   kShowDraft,       kWriteDraft,
                                      kSaveRevision,    kShowRevision,    kCompareRevisions,
                                      kApproveRevision, kWithdrawApproval};
  return kAll;
}

}  // namespace stockade::service
