#include "supervisor/files/kept_refs.h"

#include <boost/crc.hpp>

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

class KeptRefHider {
 public:
  KeptRefHider(const store::CopiedRoot& root, int mount, const Caller& user, int layers)
      : root_(root), view_(duplicate(mount), user), user_(user), layers_(layers) {}

  void rewrite_packed_refs(const std::string& directory) const {
    const std::string path = join_path(directory, "packed-refs");
    const std::string packed = read(path);
    const std::string text = without_kept_refs(packed);
    if (text.size() < packed.size()) write(path, text);
  }

  void add_table(const std::string& directory, const std::vector<std::string>& refs) const {
    constexpr size_t kMostBytes = 8 << 20;
    std::set<std::string> names(refs.begin(), refs.end());
    std::erase_if(names, [](const auto& name) { return name.size() < 16 || name.size() > 2000; });
    const std::string list = read(join_path(directory, "tables.list"));
    const std::vector<std::string_view> tables = split(list, '\n');
    if (names.empty() || tables.empty()) return;
    const std::string last = read(join_path(directory, tables.back()));
    if (!last.starts_with("REFT") || last.size() < 28) return;
    uint64_t update = 0;
    for (const unsigned char byte : last.substr(16, 8)) update = (update << 8) | byte;
    const std::string name = format("0x{0:012x}-0x{0:012x}-00000000.ref", ++update);
    const std::string table = table_of_deletions(names, last, update);
    if (table.size() > kMostBytes)
      throw Error("the repository has too many refs in refs/stockade", "delete the old ones");
    write(join_path(directory, name), table);
    write(join_path(directory, "tables.list"), format("{}\n{}\n", join(tables, "\n"), name));
  }

 private:
  std::string read(const std::string& path) const {
    constexpr off_t kLargest = 256 << 20;
    const std::optional<store::Node> file = view_.find(path);
    if (!file || !file->is_file() || file->status.st_size > kLargest) return {};
    return read_all(view_.open_file(*file).get(), kLargest);
  }

  void write(const std::string& path, const std::string& bytes) const {
    {
      const store::Node parent = view_.find(parent_path(path)).value();
      const AsCaller as_task(user_);
      replace_file(parent.fd(), base_name(path), bytes, 0644);
    }
    // Otherwise retention would take the file for work of the task's.
    store::Baseline baseline(layers_);
    baseline.note_carried(join_path(root_.source, path),
                          store::Content::of(view_, view_.find(path)));
    baseline.save(layers_);
  }

  const store::CopiedRoot& root_;
  const store::View view_;
  const Caller& user_;
  int layers_;
};

}  // namespace

bool holds_kept_refs(const std::string& path) {
  return path.ends_with("/refs/stockade") && path.find("/.git/") != std::string::npos;
}

void hide_kept_refs(const std::vector<store::CopiedRoot>& roots, const std::vector<int>& mounts,
                    const std::map<std::string, std::vector<std::string>>& in_reftables,
                    const Caller& user, int layers) {
  for (size_t index = 0; index < roots.size(); ++index) {
    const store::CopiedRoot& root = roots[index];
    const auto hider = [&] { return KeptRefHider(root, mounts.at(index), user, layers); };
    for (const auto& [hidden, extent] : root.hidden) {
      if (("/" + hidden).ends_with("/refs/stockade"))
        hider().rewrite_packed_refs(parent_path(parent_path(hidden)));
    }
    for (const auto& [directory, refs] : in_reftables) {
      if (const std::optional<std::string> within = path_within(directory, root.source))
        hider().add_table(join_path(*within, "reftable"), refs);
    }
  }
}

}  // namespace stockade::supervisor
