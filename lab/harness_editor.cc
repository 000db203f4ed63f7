#include "lab/harness_editor.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "base/error.h"
#include "base/format.h"
#include "base/os/bounded_wait.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "engine/run/harness_plan.h"
#include "lab/patch.h"
#include "policies/config.h"
#include "policies/harness/form.h"
#include "policies/syntax.h"
#include "policies/toml_editor.h"

namespace stockade::lab {
namespace {

constexpr std::array kParts = {"agent", "policy", "acceptance"};

std::string file_text(const Folder& folder, const std::string& path) {
  const auto file = folder.files.find(path);
  return file == folder.files.end() ? "" : file->second.bytes;
}

// Returns the path of the agent's instructions_file, or "" if the folder has no such file.
std::string instructions_file(const Folder& folder, const Value& agent) {
  if (!agent.is<Object>() || !agent["instructions_file"].is<std::string>()) return {};
  const std::string path = normal_path(agent["instructions_file"].text());
  return folder.files.contains(path) ? path : "";
}

Value without(const Value& table, std::string_view key) {
  Object members = table.members();
  std::erase_if(members, [&](const Value::Member& member) { return member.key == key; });
  return members;
}

// Puts new instructions in the instructions_file, unless that file could also be code or a check's
// data. In that case they replace the key in agent.toml. Returns the table to write there.
Value place_instructions(Folder& folder, const Value& was, const Value& agent) {
  const std::string file = instructions_file(folder, agent);
  if (file.empty() || !agent.find("instructions")) return agent;
  if (policies::is_same(was["instructions"], agent["instructions"]))
    return without(agent, "instructions");
  if (file != prompt_file_of(folder) || !agent["instructions"].is<std::string>())
    return without(agent, "instructions_file");
  folder.files[file].bytes = agent["instructions"].text();
  return without(agent, "instructions");
}

std::map<std::string, Error> refusals(const policies::Harness& harness,
                                      const policies::Config& config,
                                      const engine::Context& context) {
  std::map<std::string, Error> found;
  for (const bool has_checks : {false, true}) {
    try {
      policies::Policy policy = harness.policy;
      engine::check_harness_can_run(context, config, harness, policy, has_checks);
    } catch (const Error& error) {
      found.emplace(error.what(), error);
    }
  }
  return found;
}

}  // namespace

Value document_of(const Folder& folder, const std::string& name) {
  Value document = Object{};
  for (const char* part : kParts) {
    const std::string file = format("{}.toml", part);
    Value table = policies::parse_definition(file_text(folder, file), join_path(name, file));
    if (const std::string prose = instructions_file(folder, table); !prose.empty())
      table.set("instructions",
                policies::plain_text(file_text(folder, prose), join_path(name, prose)));
    document.add(part, std::move(table));
  }
  return document;
}

policies::Harness patched_harness(const Folder& folder, const Value& patch,
                                  const std::string& name) {
  const Value was = document_of(folder, name);
  Value now = patched(was, patch);
  for (const Value::Member& member : now.members()) {
    if (std::ranges::count(kParts, member.key) == 0)
      throw Error(format("a harness has no \"{}\"", member.key),
                  "begin the path with agent, policy or acceptance");
  }
  Folder changed = folder;
  now.set("agent", place_instructions(changed, was["agent"], now["agent"]));
  for (const char* part : kParts) {
    const std::string file = format("{}.toml", part);
    const std::string text = policies::rewritten_toml(
        file_text(folder, file), now[part].is_null() ? Value(Object{}) : now[part],
        join_path(name, file));
    if (text != file_text(folder, file)) changed.files[file].bytes = text;
  }
  return policies::Harness::from(std::move(changed), name);
}

std::string prompt_file_of(const Folder& folder) {
  const std::string path = instructions_file(
      folder, policies::parse_definition(file_text(folder, "agent.toml"), "agent.toml"));
  if (!(path.ends_with(".md") || path.ends_with(".txt")) || folder.files.at(path).is_executable)
    return {};
  size_t mentions = 0;
  for (const auto& [other, file] : folder.files) {
    for (size_t at = 0;
         other != path && (at = file.bytes.find(base_name(path), at)) != std::string::npos; ++at)
      ++mentions;
  }
  return mentions == 1 ? path : "";
}

void check_still_runs(const Folder& before, const policies::Harness& after,
                      const engine::Context& context) {
  const policies::Config config = policies::Config::load(context.home.config);
  std::map<std::string, Error> known;
  try {
    known = refusals(policies::Harness::from(before, "."), config, context);
  } catch (const Error&) {
    return;  // An edit that mends an invalid harness must not be refused.
  }
  for (const auto& [cause, error] : refusals(after, config, context)) {
    if (!known.contains(cause)) throw Error(error);
  }
}

LockedFolder::LockedFolder(const std::string& path, const engine::Context& context)
    : caller_(context.caller) {
  const AsCaller as_caller(caller_);
  try {
    directory_ = open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
  } catch (const Error& error) {
    throw error.with_cure("name a harness's folder; stockade init makes one");
  }
  lock_or_give_up(directory_.get(), LOCK_EX, "another edit of " + path,
                  [&](const std::string& text) { context.notify({text}); });
  folder_ = Folder::read(proc_path(directory_.get()));
}

void LockedFolder::write(const Folder& changed) const {
  const AsCaller as_caller(caller_);
  std::vector<std::string> written;
  try {
    for (const auto& [path, file] : changed.files) {
      if (file.bytes == file_text(folder_, path)) continue;
      write_file(path, file.bytes);
      written.push_back(path);
    }
  } catch (const Error&) {
    for (const std::string& path : written) write_file(path, file_text(folder_, path));
    throw;
  }
}

void LockedFolder::write_file(const std::string& path, const std::string& bytes) const {
  const Fd parent = open_beneath(directory_.get(), parent_path("./" + path), O_PATH);
  const std::string name = base_name(path);
  const std::optional<struct stat> was = status_at(parent.get(), name);
  replace_file(parent.get(), name, bytes, was ? was->st_mode & 0777 : 0666);
  if (was && geteuid() == 0)
    std::ignore =
        fchownat(parent.get(), name.c_str(), was->st_uid, was->st_gid, AT_SYMLINK_NOFOLLOW);
}

}  // namespace stockade::lab
