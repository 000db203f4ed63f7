#include "supervisor/files/kept_refs.h"

#include <algorithm>
#include <boost/crc.hpp>

#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "store/files/baseline.h"

namespace stockade::supervisor {
namespace {

// A line that begins with "^" belongs to the ref before it.
std::string without_kept_refs(std::string_view packed) {
  std::string text;
  bool is_kept = false;
  for (const std::string_view line : split(packed, '\n')) {
    if (!line.starts_with('^')) is_kept = line.find(" refs/stockade/") != std::string_view::npos;
    if (!is_kept) text.append(line) += '\n';
  }
  return text;
}

std::string big_endian(uint64_t number, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(number >> (8 * bytes));
  return text;
}

// Returns a table of one block that deletes the refs, in the format of git's reftable.txt. `model`
// is the start of another table, for its version and hash function. A name must have 16 to 2,000
// bytes, so that its length takes two bytes.
std::string table_of_deletions(const std::set<std::string>& names, std::string_view model,
                               uint64_t update) {
  const std::string_view hash = model[4] == 2 ? model.substr(24, 4) : "";
  std::string records;
  for (const std::string& name : names) {
    const size_t length = name.size() << 3;
    records += big_endian(0x8000 | (((length >> 7) - 1) << 8) | (length & 0x7f), 3) + name + '\0';
  }
  const size_t first_record = 24 + hash.size() + 4;
  records += big_endian(first_record, 3) + big_endian(1, 2);
  const std::string size = big_endian(first_record + records.size(), 3);
  const std::string header =
      format("{0}{1}{2}{2}{3}", model.substr(0, 5), size, big_endian(update, 8), hash);
  const std::string footer = header + std::string(40, '\0');
  boost::crc_32_type crc;
  crc.process_bytes(footer.data(), footer.size());
  return format("{}r{}{}{}{}", header, size, records, footer, big_endian(crc.checksum(), 4));
}

using Files = std::map<std::string, std::string>;  // Bytes by path.

// Returns "" for a file that is missing, or too large to be one of refs.
std::string read_refs(const store::View& view, const std::string& path) try {
  constexpr off_t kLargest = 256 << 20;
  const std::optional<store::Node> file = view.find(path);
  if (!file || !file->is_file() || file->status.st_size > kLargest) return {};
  return read_all(view.open_file(*file).get(), kLargest);
} catch (const Error& error) {
  if (error.code() != EACCES) throw;
  return {};
}

Files new_packed_refs(const store::View& view, const std::string& repository) {
  const std::string path = join_path(repository, "packed-refs");
  const std::string packed = read_refs(view, path);
  std::string text = without_kept_refs(packed);
  return text.size() < packed.size() ? Files{{path, std::move(text)}} : Files();
}

void add_loose_refs(const store::View& view, const std::string& path, Files& files) try {
  constexpr size_t kMostRefs = 10'000;
  const std::optional<store::Node> node = view.find(path);
  if (!node || files.size() > kMostRefs || path.ends_with("/refs/stockade")) return;
  if (node->is_file() && node->status.st_size < 1024) files[path] = read_refs(view, path);
  if (!node->is_directory()) return;
  check_depth(static_cast<int>(std::ranges::count(path, '/')), path);
  for (const std::string& name : view.names(*node)) {
    if (!name.ends_with(".lock")) add_loose_refs(view, join_path(path, name), files);
  }
} catch (const Error& error) {
  if (error.code() != EACCES) throw;
}

// Returns a table that deletes the refs, and the list with that table. `with_all` adds the others.
Files new_tables(const store::View& view, const std::string& repository,
                 const std::vector<std::string>& refs, bool with_all) {
  constexpr size_t kMostBytes = 8 << 20;
  constexpr size_t kMostTables = 64;
  std::set<std::string> names(refs.begin(), refs.end());
  std::erase_if(names, [](const auto& name) { return name.size() < 16 || name.size() > 2000; });
  if (names.empty()) return {};
  const auto path_of = [&](std::string_view name) {
    return join_path(join_path(repository, "reftable"), base_name(std::string(name)));
  };
  const std::string list = read_refs(view, path_of("tables.list"));
  const std::vector<std::string_view> tables = split(list, '\n');
  const std::string last = tables.empty() ? "" : read_refs(view, path_of(tables.back()));
  if (!last.starts_with("REFT") || last.size() < 28) return {};
  uint64_t update = 0;
  for (const unsigned char byte : last.substr(16, 8)) update = (update << 8) | byte;
  const std::string name = format("0x{0:012x}-0x{0:012x}-00000000.ref", ++update);
  Files files = {{path_of(name), table_of_deletions(names, last, update)},
                 {path_of("tables.list"), format("{}\n{}\n", join(tables, "\n"), name)}};
  if (files.at(path_of(name)).size() > kMostBytes)
    throw Error("the repository has too many refs in refs/stockade", "delete the old ones");
  size_t bytes = 0;
  for (size_t index = 0; with_all && index < std::min(tables.size(), kMostTables); ++index) {
    std::string table = read_refs(view, path_of(tables[index]));
    bytes += table.size();
    if (!table.empty() && bytes <= 4 * kMostBytes) files[path_of(tables[index])] = std::move(table);
  }
  return files;
}

void write_to_copy(const Files& files, const store::CopiedRoot& root, const store::View& view,
                   const Caller& user, int layers) {
  for (const auto& [path, bytes] : files) {
    {
      const store::Node parent = view.find(parent_path(path)).value();
      const AsCaller as_task(user);
      replace_file(parent.fd(), base_name(path), bytes, 0644);
    }
    // Otherwise retention would take the file for work of the task's.
    store::Baseline baseline(layers);
    baseline.note_carried(join_path(root.source, path), store::Content::of(view, view.find(path)));
    baseline.save(layers);
  }
}

}  // namespace

bool holds_kept_refs(const std::string& path) {
  return path.ends_with("/refs/stockade") && path.find("/.git/") != std::string::npos;
}

void hide_kept_refs(const std::vector<store::CopiedRoot>& roots, const std::vector<int>& mounts,
                    const RefsByRepository& repositories, const Caller& user, int layers) {
  for (size_t index = 0; index < roots.size(); ++index) {
    const store::CopiedRoot& root = roots[index];
    const store::View view(duplicate(mounts.at(index)), user);
    Files files;
    for (const auto& [hidden, extent] : root.hidden) {
      if (("/" + hidden).ends_with("/refs/stockade"))
        files.merge(new_packed_refs(view, parent_path(parent_path(hidden))));
    }
    for (const auto& [directory, refs] : repositories) {
      if (const std::optional<std::string> within = path_within(directory, root.source))
        files.merge(new_tables(view, *within, refs, false));
    }
    write_to_copy(files, root, view, user, layers);
  }
}

// The host may pack its refs while the task runs. So a task that gets a list of its own gets a copy
// of every ref and table too.
std::map<std::string, std::string> mask_kept_refs(const Grant& grant,
                                                  const RefsByRepository& repositories,
                                                  const Caller& caller, HiddenPaths& hidden) {
  const store::View view(duplicate(grant.fd.get()), caller);
  Files substitutes;
  for (const auto& [directory, refs] : repositories) {
    const std::optional<std::string> within = path_within(directory, grant.source);
    if (!within) continue;
    const std::string loose = join_path(*within, "refs/stockade");
    const std::optional<store::Node> parent = view.find(parent_path(loose));
    if (!parent || !parent->is_directory() || is_hidden(hidden, loose)) continue;
    hidden[loose] = Hide::kWhole;
    Files files = new_packed_refs(view, *within);
    if (!files.empty() || view.find(loose)) {
      files.try_emplace(join_path(*within, "packed-refs"),
                        read_refs(view, join_path(*within, "packed-refs")));
      for (const char* name : {"HEAD", "refs"})
        add_loose_refs(view, join_path(*within, name), files);
    }
    files.merge(new_tables(view, *within, refs, true));
    for (auto& [path, bytes] : files) {
      if (is_hidden(hidden, path)) continue;
      hidden[path] = Hide::kWhole;
      substitutes[join_path(grant.source, path)] = std::move(bytes);
    }
  }
  return substitutes;
}

}  // namespace stockade::supervisor
