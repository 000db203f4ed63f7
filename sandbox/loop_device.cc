#include "sandbox/loop_device.h"

#include <linux/loop.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/process.h"

namespace stockade::sandbox {

Fd make_ext4_image(int directory, const std::string& name, uint64_t size) {
  Fd image = open_at(directory, name, O_RDWR | O_CREAT | O_TRUNC, 0600);
  check(ftruncate(image.get(), static_cast<off_t>(size)), "size the disk image");
  // No journal: nothing here is meant to survive a crash of the host.
  const std::vector<std::string> arguments = {"/sbin/mke2fs",
                                              "-qF",
                                              "-t",
                                              "ext4",
                                              "-b",
                                              "4096",
                                              "-i",
                                              "8192",
                                              "-m",
                                              "0",
                                              "-O",
                                              "^has_journal,^resize_inode",
                                              "-E",
                                              "nodiscard,lazy_itable_init=1",
                                              "/proc/self/fd/0"};
  const auto make = [&] {
    check(dup2(image.get(), STDIN_FILENO), "pass on the image");
    return execve(arguments[0].c_str(), exec_array(arguments).data(), exec_array({}).data());
  };
  if (Process::start(make).wait().code != 0) {
    throw Error("mke2fs could not make the disk image",
                "install e2fsprogs, and see that there is free space");
  }
  return image;
}

Mount mount_ext4_image(Fd image) {
  lock(image.get(), LOCK_EX);  // The device holds the open file, and so this lock.
  const Fd control = open_if_present(AT_FDCWD, "/dev/loop-control", O_RDWR);
  if (!control) throw Error("this host has no loop devices", "load the loop module");
  const loop_config config{.fd = static_cast<uint32_t>(image.get()),
                           .info = {.lo_flags = LO_FLAGS_AUTOCLEAR}};
  for (;;) {
    const std::string path =
        format("/dev/loop{}", check(ioctl(control.get(), LOOP_CTL_GET_FREE), "find a loop device"));
    const Fd device = open_at(AT_FDCWD, path, O_RDWR);
    const int result = ioctl(device.get(), LOOP_CONFIGURE, &config);
    if (result < 0 && errno == EBUSY) continue;  // Another took it first.
    check(result, "set up {}", path);
    return Mount::create("ext4", {{"source", path}, {"noinit_itable"}, {"nobarrier"}},
                         kWritableMount);
  }
}

}  // namespace stockade::sandbox
