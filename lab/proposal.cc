#include "lab/proposal.h"

#include <algorithm>
#include <ranges>

#include "base/clock.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/folder.h"
#include "base/format.h"
#include "base/json.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/harnesses/approvals.h"
#include "engine/tasks/questions.h"
#include "lab/gate.h"
#include "lab/harness_editor.h"
#include "policies/config.h"
#include "policies/syntax.h"
#include "policies/toml_editor.h"
#include "store/store.h"

namespace stockade::lab {
namespace {

constexpr int kProposalFormat = 1;

// Returns the harness with the proposal applied or reverted. A file whose comments have been edited
// since the proposal was made keeps those comments.
policies::Harness with_proposal_files(const policies::Harness& harness, const Value& proposal,
                                      bool is_revert, const std::string& name) {
  const std::string& from = proposal[is_revert ? "digest" : "base"].text();
  if (harness.digest != from)
    throw Error(ErrorKind::kConflict,
                format("{} has changed since: its digest is {}, not {}", name,
                       harness.digest.substr(0, 12), from.substr(0, 12)),
                is_revert ? "revert later proposals first, or use stockade set"
                          : "propose it again, on the harness as it is");
  Folder folder = harness.folder;
  for (const Value& file : proposal["files"].items()) {
    const std::string& path = file["path"].text();
    const std::string& wanted = file[is_revert ? "before" : "after"].text();
    std::string& bytes = folder.files.at(path).bytes;
    bytes = bytes == file[is_revert ? "after" : "before"].text()
                ? wanted
                : policies::rewritten_toml(bytes, policies::parse_definition(wanted, path), path);
  }
  policies::Harness made = policies::Harness::from(std::move(folder), name);
  Gate(harness).admit(made);
  if (made.digest != proposal[is_revert ? "base" : "digest"].text())
    throw Error("the proposal's files do not give its digest", "propose it again");
  return made;
}

std::string marked_lines(const Value& value, char mark) {
  if (value.is_null()) return {};
  const std::string text = value.is<std::string>() ? value.text() : to_json(value);
  std::string lines;
  for (const auto& line : std::views::split(text, '\n'))
    lines += format("  {} {}\n", mark, printable(std::string(line.begin(), line.end())));
  return lines;
}

// `all` is oldest first. A proposal that does not say where it was made may be any project's.
Value last_proposal(const Value::Array& all, const std::string& here, bool only_reads) {
  for (const Value& proposal : all | std::views::reverse) {
    if (proposal["directory"].is_null() || exact(proposal, "directory").text() == here ||
        path_within(here, exact(proposal, "path").text()))
      return proposal;
  }
  if (only_reads) return all.back();
  const std::string& id = all.back()["id"].text();
  throw Error(format("\"{}\": no proposal was made from {}; the newest of all is {}, for {}",
                     store::kLastLink, here, id, all.back()["path"].text()),
              "go there, or name it by its id, " + id);
}

}  // namespace

Proposals::Proposals(const engine::Context& context)
    : context_(context), directory_(context.local_store().directory("proposals")) {}

Value Proposals::add(const policies::Harness& baseline, const policies::Harness& candidate,
                     const std::string& path, Object more) const {
  Value changes = Value::Array{};
  for (const FieldChange& change : Gate(baseline).admit(candidate))
    changes.push(
        Object{{"field", change.field}, {"before", change.before}, {"after", change.after}});
  Value files = Value::Array{};
  for (const auto& [name, file] : candidate.folder.files) {
    const std::string& before = baseline.folder.files.at(name).bytes;
    if (before != file.bytes)
      files.push(Object{{"path", name}, {"before", before}, {"after", file.bytes}});
  }
  more.insert(more.begin(), {{"format", kProposalFormat},
                             {"id", hex(random_bytes(6))},
                             {"status", "open"},
                             {"harness", baseline.agent["name"]},
                             {"path", context_.caller.expand(path)},
                             {"directory", context_.caller.directory},
                             {"base", baseline.digest},
                             {"digest", candidate.digest},
                             {"by", engine::operator_name(context_.caller)},
                             {"time", utc_text(now_nanoseconds())},
                             {"changes", changes},
                             {"files", files}});
  save(more);
  return more;
}

void Proposals::save(const Value& proposal) const {
  replace_file_durably(directory_.get(), proposal["id"].text() + ".json", to_json(proposal) + "\n");
}

Value::Array Proposals::all() const {
  Value::Array found;
  for (const std::string& name : list_directory(directory_.get())) {
    if (!name.ends_with(".json")) continue;
    try {
      Value proposal = parse_json(read_file(directory_.get(), name, Folder::kMostBytes), name);
      if (proposal["format"].integer() > kProposalFormat) throw Error("a newer Stockade stored it");
      proposal["time"].text();  // Throws here, rather than in the sort below.
      found.push_back(std::move(proposal));
    } catch (const Error& error) {
      context_.warn(error.at("warning: the proposal " + name));
    }
  }
  std::ranges::sort(found, {}, [](const Value& one) { return one["time"].text(); });
  return found;
}

Value Proposals::find(const std::string& id, bool only_reads) const {
  Value::Array found = all();
  if (id == store::kLastLink && !found.empty())
    return last_proposal(found, context_.caller.directory, only_reads);
  std::erase_if(found,
                [&](const Value& one) { return id.empty() || !one["id"].text().starts_with(id); });
  if (found.empty())
    throw Error(ErrorKind::kNotFound, format("there is no harness or proposal \"{}\"", id),
                "see stockade proposals");
  if (found.size() > 1)
    throw Error(format("\"{}\" is the start of several ids", id), "see stockade proposals");
  return found[0];
}

policies::Harness applied_to(const policies::Harness& harness, const Value& proposal,
                             const std::string& name) {
  return with_proposal_files(harness, proposal, false, name);
}

Value Proposals::apply_or_revert(Value proposal, bool is_revert,
                                 const std::optional<std::string>& path) const {
  const std::string folder = normal_path(path.value_or(exact(proposal, "path").text()));
  const LockedFolder locked(folder, context_);
  const policies::Harness harness = policies::Harness::from(locked.folder(), folder);
  if (harness.digest == proposal[is_revert ? "base" : "digest"].text())
    throw Error(ErrorKind::kConflict,
                format("the proposal is {}", is_revert ? "not applied" : "applied already"),
                "see stockade proposals");
  const policies::Harness changed = with_proposal_files(harness, proposal, is_revert, folder);
  locked.write(changed.folder);
  proposal.set("status", is_revert ? "reverted" : "applied");
  save(proposal);
  const bool is_runnable = changed
                               .asks(policies::Config::load(context_.home.config),
                                     policies::Harness::CallerChecks::kNone)
                               .empty() ||
                           engine::is_approved(context_, changed);
  if (!is_runnable)
    context_.notify(
        {"the new digest needs its own approval", "stockade approve " + shell_quoted(folder)});
  proposal.set("runnable", is_runnable);
  return proposal;
}

Value shown(const Value& proposal) {
  Object members = proposal.members();
  std::erase_if(members, [](const Value::Member& member) { return member.key == "files"; });
  return members;
}

std::string changes_text(const Value& proposal) {
  std::string text;
  for (const Value& change : proposal["changes"].items())
    text += format("{}\n{}{}", printable(change["field"].text()),
                   marked_lines(change["before"], '-'), marked_lines(change["after"], '+'));
  return text;
}

}  // namespace stockade::lab
