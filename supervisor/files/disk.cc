#include "supervisor/files/disk.h"

#include <sys/xattr.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.h"
#include "base/os/process.h"
#include "sandbox/loop_device.h"
#include "store/files/root.h"
#include "store/files/task_stacks.h"

namespace stockade::supervisor {
namespace {

constexpr const char* kMountPoint = "disk";
constexpr const char* kImage = "disk.img";  // Under this name only once it holds the layers.
constexpr const char* kNewImage = "disk.new";
constexpr const char* kNewFiles = "files.new";

Fd open_directory(int parent, const char* name) {
  if (mkdirat(parent, name, S_IRWXU) < 0 && errno != EEXIST)
    throw Error::from_errno(errno, format("make {}", name));
  return open_at(parent, name, O_RDONLY | O_DIRECTORY);
}

void copy_kept_layers(int from, int to) {
  in_child([&] {
    store::copy_kept_files(from, to);
    return Value();
  });
}

// An ordinary user can mount no disk. An overlay needs xattrs, which tmpfs has from Linux 6.6.
sandbox::Mount make_memory_disk(uint64_t size) {
  sandbox::Mount mount = sandbox::Mount::create(
      "tmpfs",
      {{"mode", "700"}, {"size", std::to_string(size)}, {"nr_inodes", std::to_string(size / 4096)}},
      sandbox::kWritableMount);
  if (setxattr(proc_path(mount.fd()).c_str(), "user.probe", "", 0, 0) == 0) return mount;
  throw Error("without root, this kernel cannot enforce it",
              format("{}; or use Linux 6.6 or newer", kSetupCure));
}

// The old layers go only once the new are whole.
void store_layers(int directory, int layers) {
  remove_tree(directory, kNewFiles);
  // If the copy filled the disk first, a sparse image could not be written, and would be damaged.
  check(syncfs(open_at(layers, ".", O_RDONLY).get()), "sync the task's disk");
  try {
    copy_kept_layers(layers, open_directory(directory, kNewFiles).get());
  } catch (const Error&) {
    remove_tree(directory, kNewFiles);  // Or there is no room to seal the task.
    throw;
  }
  check(renameat2(directory, kNewFiles, directory, store::kFilesDirectory, RENAME_EXCHANGE),
        "keep the task's files");
}

void remove_disk(int directory) {
  for (const char* name : {kImage, kNewImage, kNewFiles, kMountPoint}) remove_tree(directory, name);
}

}  // namespace

Disk::Disk(int task_directory, std::optional<uint64_t> limit, bool privileged)
    : directory_(task_directory), files_(open_directory(task_directory, store::kFilesDirectory)) {
  if (!limit) return;
  try {
    open_directory(directory_, kMountPoint);
    const auto make_image = [&] { return sandbox::make_ext4_image(directory_, kNewImage, *limit); };
    mount_.emplace(privileged ? sandbox::mount_ext4_image(make_image()) : make_memory_disk(*limit),
                   directory_, kMountPoint);
    check(chmod(proc_path(layers()).c_str(), S_IRWXU), "close the disk to other users");
    copy_kept_layers(files_.get(), layers());
    if (privileged)
      check(renameat(directory_, kNewImage, directory_, kImage), "name the disk image");
  } catch (const Error& error) {
    mount_.reset();
    remove_disk(directory_);
    throw(error.code() == ENOSPC ? error.with_cure("raise --disk, or free some space") : error)
        .at("limits.disk");
  }
}

void Disk::save_layers() {
  if (!mount_) return store::remove_transient_files(files_.get());
  store_layers(directory_, layers());
  mount_.reset();
  remove_disk(directory_);
}

void Disk::recover(int task_directory) {
  if (Fd image = open_if_present(task_directory, kImage, O_RDWR)) {
    const sandbox::StagedMount mount(sandbox::mount_ext4_image(std::move(image)), task_directory,
                                     kMountPoint);
    store_layers(task_directory, mount.fd());
  }
  remove_disk(task_directory);
  store::remove_transient_files(open_directory(task_directory, store::kFilesDirectory).get());
}

}  // namespace stockade::supervisor
