#include "launcher/users/stores.h"

#include <climits>

#include "base/digest.h"
#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "store/journal/signing.h"

namespace stockade::launcher {
namespace {

constexpr size_t kMostStores = 4096;

bool is_abandoned(const std::string& store, const Caller& user) {
  const std::optional<std::string> home =
      read_if_present(AT_FDCWD, join_path(store, store::kUsersHomeFile));
  if (!home) return false;
  const AsCaller as_user(user);
  try {
    const Fd file = open_beneath(open_real_directory(*home).get(),
                                 protocol::launcher::kStoreNameFile, O_RDONLY | O_NONBLOCK);
    return trim(read_sent_file(file.get(), NAME_MAX)) != base_name(store);
  } catch (const Error& error) {
    return error.code() == ENOENT;
  }
}

}  // namespace

std::string path_of_store(const UserContext& context, const std::string& name) {
  if (name.size() != 16 || !from_hex(name))
    throw Error(format("{} does not name a store", protocol::launcher::kStoreNameFile),
                "restore that file in the state directory, or remove it for a new store");
  return join_path(context.stores(), name);
}

store::Store open_store(const UserContext& context, const protocol::launcher::Hello& hello) {
  const std::string path = path_of_store(context, hello.store);
  if (hello.home.size() >= PATH_MAX) throw Error("the state directory's path is too long");
  if (!status_at(AT_FDCWD, path) &&
      list_directory(open_at(AT_FDCWD, context.stores(), O_PATH).get()).size() >= kMostStores)
    throw Error(ErrorKind::kBusy,
                format("this user has used the launcher with {} state directories", kMostStores),
                "remove some, and run stockade gc --force with another");
  store::Store store(path);
  store::SigningKey::install(path, from_hex(hello.signing_key).value_or(""));
  const Fd directory = open_at(AT_FDCWD, path, O_PATH | O_DIRECTORY);
  for (const auto& [file, text] : {std::pair(store::kLauncherSocketFile, context.socket),
                                   std::pair(store::kUsersHomeFile, hello.home)}) {
    if (read_if_present(directory.get(), file) != text) replace_file(directory.get(), file, text);
  }
  return store;
}

store::RetentionReport collect_abandoned_stores(const UserContext& context, const Caller& user,
                                                bool even_unapplied) {
  store::RetentionReport report;
  const Fd stores = open_at(AT_FDCWD, context.stores(), O_PATH | O_DIRECTORY);
  for (const std::string& name : list_directory(stores.get())) {
    const std::string path = join_path(context.stores(), name);
    if (!is_abandoned(path, user)) continue;
    const store::Store store(path);
    report.add(store::enforce(store, {.age_ms = 0}, even_unapplied));
    if (!even_unapplied || !is_empty_directory(store.directory("live").get())) continue;
    report.bytes += tree_size(descend(stores.get(), name).get());
    remove_tree(stores.get(), name);
  }
  return report;
}

}  // namespace stockade::launcher
