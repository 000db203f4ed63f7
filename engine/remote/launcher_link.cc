#include "engine/remote/launcher_link.h"

#include <sys/stat.h>

#include "base/digest.h"
#include "base/os/links.h"
#include "base/os/sockets.h"
#include "base/text.h"
#include "protocol/broker.h"
#include "protocol/launcher.h"
#include "store/files/turns.h"
#include "store/journal/signing.h"

namespace stockade::engine {
namespace {

// The name is random, so the store stays with a directory that is moved, and a directory that is
// made anew gets an empty one.
std::string store_name_in(const std::string& own) {
  const Fd directory = open_at(AT_FDCWD, own, O_RDONLY | O_DIRECTORY);
  const char* file = protocol::launcher::kStoreNameFile;
  if (!status_at(directory.get(), file)) {
    lock_or_give_up(directory.get(), LOCK_EX, "another command's first use of the launcher", {});
    if (!status_at(directory.get(), file))
      replace_file_durably(directory.get(), file, hex(random_bytes(8)) + "\n");
  }
  return std::string(trim(read_file(directory.get(), file)));
}

// The launcher is given secrets, so it must be root's.
Fd connect_to_launcher(const std::string& socket) try {
  Fd connection = connect_to_path(socket);
  if (socket_option<ucred>(connection.get(), SO_PEERCRED).uid != 0)
    throw Error(format("{} is not root's", socket));
  return connection;
} catch (const Error& error) {
  throw Error(ErrorKind::kUnavailable, format("no launcher can be reached: {}", error.what()),
              "have root start it, or set STOCKADE_LAUNCHER=none to run rootless", error.code());
}

}  // namespace

LauncherLink::Opened LauncherLink::open(const std::string& socket, const std::string& own) {
  Channel launcher(connect_to_launcher(socket));
  const store::Store made(own);
  const mode_t mask = umask(0077);
  umask(mask);
  protocol::send(launcher, protocol::launcher::Hello{
                               STOCKADE_VERSION, store_name_in(own), real_path(own),
                               hex(store::SigningKey(own).secret()), mask,
                               stockade::open_at(AT_FDCWD, "/", O_PATH),
                               stockade::open_at(AT_FDCWD, "/proc/self/ns/mnt", O_RDONLY)});
  std::string state = protocol::expect<protocol::launcher::Welcome>(launcher).state;
  return {duplicate(launcher.fd()), std::move(state)};
}

uint64_t LauncherLink::tree_size(int directory) const {
  return ask(protocol::broker::TreeSize{directory}).content;
}

std::string LauncherLink::take_notices(const Home& home) const {
  return store::take_notices(home.local()) + ask(protocol::broker::TakeNotices{}).content;
}

store::Result LauncherLink::make_checkpoint(const store::Store&,
                                            const store::CheckpointSource& source,
                                            const std::function<void()>&) const {
  const store::Turn* turn = source.record.turn();
  return store::Result::from(
      ask(protocol::broker::MakeCheckpoint{source.record.id(), turn ? turn->number : 0,
                                           source.is_live, source.revoked})
          .content);
}

store::RetentionReport LauncherLink::collect_garbage(const store::Store&,
                                                     const RetentionLimits& limits,
                                                     bool even_unapplied) const {
  return store::RetentionReport::from(
      ask(protocol::broker::CollectGarbage{limits, even_unapplied}).content);
}

std::string LauncherLink::keep_image_draft(const store::Store&, const std::string& config) const {
  return ask(protocol::broker::KeepImageDraft{sealed_file("config", config)}).content;
}

void LauncherLink::release_image_layers(const store::Store&) const {
  ask(protocol::broker::ReleaseImageLayers{});
}

std::vector<std::string> LauncherLink::copy_from_live_task(const store::TaskRecord& record,
                                                           const Copy& copy) const {
  return ask(protocol::broker::CopyFromLiveTask{record.id(), copy.path, copy.name, copy.on_host})
      .content;
}

std::vector<std::string> LauncherLink::copy_to_live_task(const store::TaskRecord& record,
                                                         const Copy& copy) const {
  return ask(protocol::broker::CopyToLiveTask{record.id(), copy.path, copy.name, copy.on_host})
      .content;
}

}  // namespace stockade::engine
