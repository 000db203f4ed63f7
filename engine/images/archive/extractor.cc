#include "engine/images/archive/extractor.h"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "base/digest.h"
#include "base/error.h"
#include "base/os/fd.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "policies/units.h"

namespace stockade::engine {
namespace {

using Archive = std::unique_ptr<archive, int (*)(archive*)>;

constexpr uint64_t kMostEntries = 4'000'000;
constexpr int64_t kMostIds = 65536;
constexpr int64_t kNobody = 65534;
constexpr size_t kBlock = 1 << 18;
constexpr const char* kRebuild = "make the archive again, or fetch it again";

template <typename Status>
Status must(const Archive& archive, Status status, Status least = 0) {
  if (status >= least) return status;
  const char* reason = archive_error_string(archive.get());
  const bool is_full = archive_errno(archive.get()) == ENOSPC;
  throw Error(reason ? reason : "it is damaged", is_full ? "free some space" : kRebuild);
}

// The decompressed bytes, which are hashed as they are read.
struct TarInput {
  Archive raw{archive_read_new(), archive_read_free};
  Sha256 hash;
  uint64_t room;
  // Adds zeros at the end, which some tools leave out. The digest still shows a layer that is cut
  // short.
  bool pads = false;
  std::string block = std::string(kBlock, '\0');

  TarInput(const std::string& path, uint64_t most) : room(most) {
    for (const auto support : {archive_read_support_filter_gzip, archive_read_support_filter_zstd,
                               archive_read_support_filter_xz, archive_read_support_filter_bzip2,
                               archive_read_support_format_raw})
      support(raw.get());
    archive_entry* entry = nullptr;
    must(raw, archive_read_open_filename(raw.get(), path.c_str(), kBlock));
    must(raw, archive_read_next_header(raw.get(), &entry));
  }

  static la_ssize_t next(archive* reader, void* self, const void** bytes) {
    TarInput& stream = *static_cast<TarInput*>(self);
    const la_ssize_t size = archive_read_data(stream.raw.get(), stream.block.data(), kBlock);
    if (size < 0 || std::cmp_greater(size, stream.room)) {
      archive_set_error(reader, EIO, "%s",
                        size < 0 ? "it is cut short, or its compression is damaged"
                                 : "it is larger than --max-size");
      return -1;
    }
    if (size == 0 && std::exchange(stream.pads, false)) {
      std::ranges::fill(stream.block, '\0');
      *bytes = stream.block.data();
      return kBlock;
    }
    stream.room -= size;
    stream.hash.add({stream.block.data(), static_cast<size_t>(size)});
    *bytes = stream.block.data();
    return size;
  }
};

Error leaves_root(std::string_view what) {
  return Error(format("{} leaves the image's root", what),
               "take that entry out, or do not trust the archive");
}

std::string within_root(const char* written, bool is_layer) {
  const std::string_view path = written ? written : "";
  const std::vector<std::string_view> steps = split(path, '/');
  if ((path.starts_with('/') && !is_layer) || std::ranges::count(steps, "..") > 0)
    throw leaves_root(format("the path {}", path));
  check_depth(static_cast<int>(steps.size()), std::string(path));
  return normal_path(format("./{}", path));
}

// Keeps an entry from leaving the root, and from putting a setuid bit, a capability or a device on
// the host. Returns false if the entry is to be left out.
bool make_harmless(archive_entry* entry, bool is_layer, bool has_one_id) {
  const std::string path = within_root(archive_entry_pathname(entry), is_layer);
  archive_entry_copy_pathname(entry, path.c_str());
  if (const char* original = archive_entry_hardlink(entry))
    archive_entry_copy_hardlink(entry, within_root(original, is_layer).c_str());
  if (const char* target = archive_entry_symlink(entry);
      target && (normal_path(join_path(parent_path(path), target)) + "/").starts_with("../"))
    throw leaves_root(format("the link from {} to {}", path, target));
  const mode_t type = archive_entry_filetype(entry);
  const mode_t own_bits = !has_one_id ? 0 : S_ISDIR(type) ? S_IRWXU : S_IRUSR;
  archive_entry_set_perm(entry,
                         (archive_entry_perm(entry) & (S_ISDIR(type) ? 01777 : 0777)) | own_bits);
  const auto within_block = [](int64_t id) { return id >= 0 && id < kMostIds ? id : kNobody; };
  archive_entry_set_uid(entry, within_block(archive_entry_uid(entry)));
  archive_entry_set_gid(entry, within_block(archive_entry_gid(entry)));
  return path != "." && !S_ISCHR(type) && !S_ISBLK(type) && !S_ISSOCK(type);
}

}  // namespace

void Extractor::count(uint64_t bytes) {
  if (bytes > most_bytes_ - bytes_)
    throw Error(format("it unpacks to more than {}", policies::spell_size(most_bytes_)),
                "raise --max-size");
  if (++entries_ > kMostEntries)
    throw Error(format("it has more than {} entries", kMostEntries), "make a smaller image");
  bytes_ += bytes;
}

std::string Extractor::extract(const std::string& path, const std::string& directory,
                               bool is_layer) {
  constexpr uint64_t kHeaderRoom = 2048;
  TarInput stream(path, most_bytes_ + (kMostEntries * kHeaderRoom));
  stream.pads = is_layer;
  const Archive reader(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(reader.get());
  if (archive_read_open(reader.get(), &stream, nullptr, TarInput::next, nullptr) < 0)
    throw Error("it is no tar archive, or a damaged one", kRebuild);

  check(fchdir(make_directory(AT_FDCWD, directory, 0755).get()), "enter {}", directory);
  const Archive writer(archive_write_disk_new(), archive_write_free);
  archive_write_disk_set_options(
      writer.get(), ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_SECURE_SYMLINKS |
                        ARCHIVE_EXTRACT_SECURE_NODOTDOT | ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS |
                        (has_one_id_ ? 0 : ARCHIVE_EXTRACT_OWNER));
  // libarchive warns about a name that is not ASCII. Such a name is kept as it is.
  for (archive_entry* entry = nullptr;
       must<int>(reader, archive_read_next_header(reader.get(), &entry), ARCHIVE_WARN) !=
       ARCHIVE_EOF;) {
    count(archive_entry_size(entry));
    if (!make_harmless(entry, is_layer, has_one_id_)) continue;
    try {
      must(reader, archive_read_extract2(reader.get(), entry, writer.get()));
    } catch (const Error& error) {
      throw error.at(archive_entry_pathname(entry));
    }
  }
  must(writer, archive_write_close(writer.get()));
  // The digest covers the padding after the last entry too.
  const void* unused = nullptr;
  while (must(reader, TarInput::next(reader.get(), &stream, &unused)) > 0) {
  }
  return stream.hash.hex_digest();
}

}  // namespace stockade::engine
