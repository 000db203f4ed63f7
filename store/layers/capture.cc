#include "store/layers/capture.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "store/layers/entry_copier.h"

namespace stockade::store {
namespace {

constexpr int kTries = 3;
constexpr int kManifestVersion = 1;

const std::string& boot_id() {
  static const std::string id(trim(read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id")));
  return id;
}

// A capture's file is a line of JSON and then the manifest. Returns null if it is damaged.
Value read_header(int file, size_t& length) try {
  std::string start(64 << 10, '\0');
  start.resize(check(pread(file, start.data(), start.size(), 0), "read a manifest"));
  length = start.find('\n') + 1;
  Value header = parse_byte_json(std::string_view(start).substr(0, length));
  return header["version"].integer() == kManifestVersion ? header : Value();
} catch (const Error& error) {
  if (error.code() != 0) throw;
  return {};
}

// Writes the entries that a scan has marked, and corrects the manifest where the source has changed
// since the scan.
class LayerWriter {
 public:
  LayerWriter(const Source& source, const Capture::Settings& settings, Scan& scan, int tree,
              const CopyProgress& progress)
      : source_(source),
        marks_(settings.marks),
        keeps_owners_(settings.keeps_owners && !source.is_copy_the_readers),
        owner_(source.is_copy_the_readers ? source.reader.uid : getuid()),
        scan_(scan),
        manifest_(scan.manifest),
        copier_(tree, source.is_upper ? EntryCopier::Attributes::kWithoutMarks
                                      : EntryCopier::Attributes::kOfHost) {
    if (!keeps_owners_) copier_.owners = OwnerMap::own();
    if (source.is_copy_the_readers)
      copier_.owners = OwnerMap::given_to({owner_, source.reader.gid});
    if (!progress) return;
    copier_.on_bytes = [this, &progress](uint64_t bytes) {
      done_ += bytes;
      progress(std::min(done_, scan_.bytes), scan_.bytes);
    };
  }

  void write_directory(int source, Manifest::Position position, int copy, const std::string& path) {
    for (Manifest::Position child = manifest_.first_child(position);
         child < manifest_.end(position); child = manifest_.end(child)) {
      if (!manifest_.at(child).has(Manifest::kChanged)) continue;
      const std::string inner = join_path(path, manifest_.name(child));
      try {
        write_entry(source, child, copy, inner);
      } catch (const Error& error) {
        if (S_ISDIR(manifest_.at(child).mode)) throw;
        throw error.at(inner);
      }
    }
    copier_.finish_directory(source, status_in(manifest_.at(position), source < 0), copy);
  }

  std::vector<std::string> unsettled;
  bool has_git_changed = false;  // Refs that were copied may name objects that were not.

 private:
  // The empty copy of another user's file must be as unreadable as the original, which may owe that
  // to an ACL. An ordinary user owns the copy, and so it loses its owner's bits too.
  struct stat status_in(const Manifest::Entry& entry, bool is_unreadable) const {
    constexpr int64_t kSecond = 1'000'000'000;
    const int64_t rest = (entry.mtime % kSecond + kSecond) % kSecond;
    struct stat status{};
    status.st_mode = entry.mode;
    if (is_unreadable && !keeps_owners_ && entry.uid != owner_) status.st_mode &= ~0777;
    if (is_unreadable && source_.reader.uid != 0 && entry.uid != source_.reader.uid)
      status.st_mode &= ~0077;
    status.st_uid = entry.uid;
    status.st_gid = entry.gid;
    status.st_atim = status.st_mtim = {(entry.mtime - rest) / kSecond, rest};
    return status;
  }

  Fd open_entry(int directory, const std::string& name, mode_t type) const {
    const AsCaller as_reader(source_.reader);
    // A pipe or a terminal may have taken a file's place. Opening it must not wait or attach it.
    int flags = O_PATH;
    if (S_ISREG(type)) flags = O_RDONLY | O_NONBLOCK | O_NOCTTY;
    if (S_ISDIR(type)) flags = O_RDONLY | O_DIRECTORY;
    const auto try_open = [&] { return open_in_source(source_, directory, name, flags); };
    Fd entry = directory < 0 ? Fd() : try_open();
    if (directory < 0) errno = ENOENT;
    if (!entry && errno == EWOULDBLOCK) {  // A file server holds a lease, and must give it up.
      flags &= ~O_NONBLOCK;
      entry = try_open();
    }
    if (!entry && (source_.is_upper || (errno != ENOENT && errno != ENOTDIR && errno != ELOOP &&
                                        errno != ENXIO && errno != EACCES && errno != EPERM)))
      throw Error::from_errno(errno, "open " + name);
    is_denied_ = !entry && (errno == EACCES || errno == EPERM);
    return entry;
  }

  bool is_hidden_now(const std::string& path) const {
    const AsCaller as_reader(source_.reader);
    return source_.hides && source_.hides(path, true);
  }

  void note_race(const std::string& path) {
    if (path.find(".git/") != std::string::npos || path.starts_with("refs/") ||
        path.starts_with("objects/") || path.starts_with("worktrees/"))
      has_git_changed = true;
  }

  void write_entry(int source, Manifest::Position position, int parent, const std::string& path) {
    Manifest::Entry& entry = manifest_.at(position);
    const std::string name = base_name(path);
    if (entry.has(Manifest::kRemoved) || S_ISCHR(entry.mode)) return make_whiteout(parent, name);
    if (S_ISDIR(entry.mode)) {
      const Fd copy = make_directory(parent, name, S_IRWXU);
      if (entry.has(Manifest::kOpaque)) mark_opaque(copy.get(), marks_);
      if (const auto redirect = scan_.redirects.find(position); redirect != scan_.redirects.end())
        mark_redirect(copy.get(), redirect->second);
      const Fd directory =
          entry.has(Manifest::kPlaceholder) ? Fd() : open_entry(source, name, entry.mode);
      return write_directory(directory.get(), position, copy.get(), path);
    }
    if (entry.has(Manifest::kSubstitute)) {
      const Fd text = sealed_file("substitute", source_.substitutes.at(path));
      struct stat status = status_in(entry, false);
      status.st_size = status_of(text.get()).st_size;
      return copier_.copy(text.get(), status, parent, path);
    }
    if (entry.has(Manifest::kPlaceholder)) return write_placeholder(entry, parent, path);
    for (int tries = 1; !try_copy(source, entry, parent, path, tries == kTries); ++tries)
      check(unlinkat(parent, name.c_str(), 0), "remove a copy");
  }

  void write_placeholder(Manifest::Entry& entry, int parent, const std::string& path) {
    entry.flags |= Manifest::kPlaceholder;
    struct stat status = status_in(entry, true);
    status.st_mode = S_IFREG | (status.st_mode & 0777);
    copier_.copy(-1, status, parent, path);
  }

  // Returns false if the file changed while it was copied, and is to be tried again.
  bool try_copy(int source, Manifest::Entry& entry, int parent, const std::string& path,
                bool is_last_try) {
    const Fd file = open_entry(source, base_name(path), entry.mode);
    if (is_denied_) {
      write_placeholder(entry, parent, path);
      return true;
    }
    const struct stat before = file ? status_of(file.get()) : decltype(before){};
    if (!entry.has_status(before)) note_race(path);
    if ((before.st_mode & S_IFMT) != (entry.mode & S_IFMT) ||
        (!entry.has_status(before) && is_hidden_now(path))) {
      entry.flags |= Manifest::kRemoved;
      // The kernel would list a whiteout that covers nothing as a file.
      if (entry.has(Manifest::kReplaces)) make_whiteout(parent, base_name(path));
      return true;
    }
    entry.set_status(before);
    const bool is_file = S_ISREG(before.st_mode);
    if (is_racy(before) || (is_file && may_be_mapped(source_, file.get(), before)))
      entry.flags |= Manifest::kRacy;
    copier_.copy(file.get(), before, parent, path);
    if (!is_file || entry.has_status(status_of(file.get()))) return true;
    if (is_last_try) {
      unsettled.push_back(path);
    } else {
      copier_.forget(before);
    }
    return is_last_try;
  }

  const Source& source_;
  Marks marks_;
  bool keeps_owners_;
  uid_t owner_;  // Of every copy, unless owners are kept.
  Scan& scan_;
  Manifest& manifest_;
  EntryCopier copier_;
  uint64_t done_ = 0;
  mutable bool is_denied_ = false;  // Why the last open_entry() gave nothing.
};

// Tries to share the blocks of the first file that is to be copied.
std::optional<bool> can_share_blocks(const Source& source, const Manifest& manifest,
                                     Manifest::Position directory, const std::string& path,
                                     int layers) {
  for (Manifest::Position child = manifest.first_child(directory); child < manifest.end(directory);
       child = manifest.end(child)) {
    const Manifest::Entry& entry = manifest.at(child);
    const std::string inner = join_path(path, manifest.name(child));
    if (S_ISDIR(entry.mode)) {
      if (const auto answer = can_share_blocks(source, manifest, child, inner, layers))
        return answer;
    }
    if (!S_ISREG(entry.mode) || entry.blocks == 0) continue;
    const Fd copy(openat(layers, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
    const View view(duplicate(source.directory), source.reader);
    try {
      if (const std::optional<Node> file = view.find(inner))
        return ioctl(copy.get(), FICLONE, view.open_file(*file).get()) == 0;
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

// A large copy must leave room for the task. A small one need only fit twice.
void check_room(const Source& source, const Scan& scan, int layers) {
  constexpr uint64_t kReserve = 256 << 20;
  struct statvfs disk{};
  check(fstatvfs(layers, &disk), "measure the free space");
  const uint64_t free_bytes = disk.f_bavail * disk.f_frsize;
  const std::string cure =
      source.is_upper ? "free some space there (stockade gc), or move STOCKADE_HOME"
                      : "--hide its large folders or grant them with --read, free some space "
                        "(stockade gc), move STOCKADE_HOME, or use --mode in-place";
  if (disk.f_files > 0 && scan.entries > disk.f_favail)
    throw Error(format("a copy needs {} inodes, and the state directory's disk has {} free",
                       scan.entries, disk.f_favail),
                cure, ENOSPC);
  if (scan.bytes + std::min(scan.bytes, kReserve) <= free_bytes ||
      can_share_blocks(source, scan.manifest, Manifest::kTop, "", layers).value_or(false))
    return;
  constexpr double kMebibyte = 1 << 20;
  throw Error(format("a copy needs {:.1f} MiB and room to work in, and the state directory's disk "
                     "has {:.1f} MiB free",
                     static_cast<double>(scan.bytes) / kMebibyte,
                     static_cast<double>(free_bytes) / kMebibyte),
              cure, ENOSPC);
}

}  // namespace

Capture::Capture(const LayerStore& store, Settings settings)
    : store_(store), settings_(std::move(settings)), layers_(settings_.beneath) {}

Capture::Capture(const LayerStore& store, Settings settings, int directory, const std::string& name)
    : Capture(store, std::move(settings)) {
  const Fd file = open_if_present(directory, name, O_RDONLY);
  size_t start = 0;
  const Value header = file ? read_header(file.get(), start) : Value();
  if (header.is_null()) return;
  std::string bytes(status_of(file.get()).st_size - start, '\0');
  bytes.resize(check(pread(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(start)),
                     "read a manifest"));
  manifest_ = Manifest::from_bytes(std::move(bytes));
  if (manifest_.empty()) return;
  layers_ = layers_from(header["layers"]);
  has_rebooted_ = header["boot"].text() != boot_id();
}

Layers Capture::layers_in(int directory, const std::string& name) {
  const Fd file = open_if_present(directory, name, O_RDONLY);
  size_t length = 0;
  const Value header = file ? read_header(file.get(), length) : Value();
  return header.is_null() ? Layers() : layers_from(header["layers"]);
}

void Capture::save(int directory, const std::string& name) const {
  const Object header = {{"version", kManifestVersion},
                         {"boot", has_rebooted_ ? "" : boot_id()},
                         {"layers", to_value(layers_)}};
  // Renaming over the old file would make ext4 write the new one out first.
  const std::string draft = name + ".new";
  remove_tree(directory, draft);
  const Fd file = open_at(directory, draft, O_WRONLY | O_CREAT | O_EXCL, 0600);
  write_all(file.get(), to_byte_json(header) + "\n");
  write_all(file.get(), manifest_.bytes());
  int result = renameat2(directory, draft.c_str(), directory, name.c_str(), RENAME_EXCHANGE);
  if (result < 0 && (errno == ENOENT || errno == EINVAL))
    result = renameat(directory, draft.c_str(), directory, name.c_str());
  check(result, "keep a manifest");
  remove_tree(directory, draft);
}

void Capture::forget() {
  layers_ = settings_.beneath;
  manifest_ = {};
  has_rebooted_ = false;
}

Scan Capture::scan(const Source& source) const {
  const View view(store_.open(layers_), {}, settings_.marks);
  Captured before{manifest_, view};
  std::vector<bool> is_synced;
  if (has_rebooted_) {
    for (const Layer& layer : layers_) is_synced.push_back(store_.is_synced(layer.id));
    if (std::ranges::count(is_synced, false) > 0)
      before.is_doubtful = [&](size_t layer) { return !is_synced[layer]; };
  }
  Scan found = scan_source(source, settings_.marks, before);
  if (has_rebooted_) found.is_worth_saving = true;
  return found;
}

std::vector<std::string> Capture::update(const Source& source, Scan found,
                                         const std::string& holder, const CopyProgress& progress) {
  std::vector<std::string> unsettled;
  for (int pass = 1; found.has_changes(); ++pass) {
    check_room(source, found, store_.directory().get());
    LayerStore::Draft draft(store_, holder);
    const Fd tree = make_directory(draft.directory(), LayerStore::kTree, S_IRWXU);
    LayerWriter writer(source, settings_, found, tree.get(), progress);
    try {
      const Fd top = [&] {
        const AsCaller as_reader(source.reader);
        return open_at(source.directory, ".", O_RDONLY | O_DIRECTORY);
      }();
      writer.write_directory(top.get(), Manifest::kTop, tree.get(), "");
    } catch (const Error& error) {
      // Where the state directory can hold no whiteout, as on an overlay, each copy is whole.
      if (error.code() != EOPNOTSUPP || pass > kTries) throw;
      forget();
      found = scan(source);
      continue;
    }
    layers_.insert(layers_.begin(), {draft.keep(), settings_.user});
    unsettled = std::move(writer.unsettled);
    if (!writer.has_git_changed || pass >= kTries) break;
    manifest_ = std::move(found.manifest);
    has_rebooted_ = false;
    found = scan(source);
  }
  manifest_ = std::move(found.manifest);
  has_rebooted_ = false;
  return unsettled;
}

}  // namespace stockade::store
