#include "store/files/task_writes.h"

#include <sys/sendfile.h>
#include <unistd.h>

#include <climits>
#include <cstdio>

#include "base/error.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "store/files/git_context.h"
#include "store/files/inside.h"
#include "store/files/task_stacks.h"

namespace stockade::store {
namespace {

// It has the prefix of an apply's staging directory, and so is never applied.
constexpr const char* kSyncStaging = ".stockade-apply-sync";

class TaskWriter {
 public:
  TaskWriter(const std::vector<int>& roots, const std::vector<TaskWrite>& writes)
      : roots_(roots), writes_(writes) {}

  void stage(int bytes) {
    remove_staging();
    for (const int root : roots_) staging_.push_back(make_directory(root, kSyncStaging, S_IRWXU));
    off_t offset = 0;
    for (const TaskWrite& write : writes_) {
      Fd nearest;
      for (std::string above = write.path; !nearest;
           nearest = descend(roots_.at(write.root), above))
        above = parent_path(above);
      check(faccessat(nearest.get(), "", W_OK, AT_EACCESS | AT_EMPTY_PATH), "write {}", write.path);
      stage(write, bytes, offset);
      offset += static_cast<off_t>(write.size);
    }
  }

  // Git's index and refs go last, so that they never name what is not there yet.
  void commit() const {
    for (auto write = writes_.rbegin(); write != writes_.rend(); ++write) {
      if (!write->wanted.exists()) remove(*write);
    }
    for (const bool is_last : {false, true}) {
      for (const TaskWrite& write : writes_) {
        const bool is_data = write.wanted.is_directory() ||
                             ("/" + write.path).find("/objects/") != std::string::npos;
        if (write.wanted.exists() && is_data != is_last) put(write);
      }
    }
  }

  void remove_staging() const {
    for (const int root : roots_) remove_tree(root, kSyncStaging);
  }

 private:
  std::string name_of(const TaskWrite& write) const {
    return std::to_string(&write - writes_.data());
  }

  void stage(const TaskWrite& write, int bytes, off_t offset) const {
    const int staging = staging_.at(write.root).get();
    if (write.wanted.type == Content::Type::kLink) {
      std::string target(std::min<uint64_t>(write.size, PATH_MAX), '\0');
      check(pread(bytes, target.data(), target.size(), offset), "read {}", write.path);
      check(symlinkat(target.c_str(), staging, name_of(write).c_str()), "write {}", write.path);
    } else if (write.wanted.type == Content::Type::kFile) {
      const Fd file = open_at(staging, name_of(write), O_WRONLY | O_CREAT | O_EXCL, 0600);
      for (uint64_t left = write.size; left > 0;) {
        const ssize_t sent =
            check(sendfile(file.get(), bytes, &offset, left), "write {}", write.path);
        if (sent == 0) throw Error(format("the bytes of {} are cut short", write.path));
        left -= sent;
      }
      check(fchmod(file.get(), write.wanted.mode & 0777), "write {}", write.path);
    }
  }

  // A directory that still holds something stays.
  void remove(const TaskWrite& write) const {
    const Fd parent = descend(roots_.at(write.root), parent_path(write.path));
    const std::string name = base_name(write.path);
    if (!parent || unlinkat(parent.get(), name.c_str(), 0) == 0 || errno == ENOENT) return;
    if (errno != EISDIR || (unlinkat(parent.get(), name.c_str(), AT_REMOVEDIR) < 0 &&
                            errno != ENOTEMPTY && errno != EBUSY))
      check(-1, "remove {}", write.path);
  }

  void put(const TaskWrite& write) const {
    const Fd parent =
        open_beneath(roots_.at(write.root), parent_path(write.path), O_PATH | O_DIRECTORY);
    const std::string name = base_name(write.path);
    const std::optional<struct stat> present = status_at(parent.get(), name);
    if (present && S_ISDIR(present->st_mode) != write.wanted.is_directory()) remove(write);
    if (!write.wanted.is_directory()) {
      check(renameat(staging_.at(write.root).get(), name_of(write).c_str(), parent.get(),
                     name.c_str()),
            "write {}", write.path);
      return;
    }
    mkdirat(parent.get(), name.c_str(), S_IRWXU);  // The next line reports a failure.
    const Fd directory = open_beneath(parent.get(), name, O_RDONLY | O_DIRECTORY);
    check(fchmod(directory.get(), (write.wanted.mode & 0777) | S_IRWXU), "write {}", write.path);
  }

  const std::vector<int>& roots_;
  const std::vector<TaskWrite>& writes_;
  std::vector<Fd> staging_;
};

}  // namespace

std::string to_text(const std::vector<TaskWrite>& writes) {
  Value list = Value::Array{};
  for (const TaskWrite& write : writes)
    list.push(Value::Array{write.root, write.path, write.wanted.to_value(), write.size});
  return to_byte_json(list);
}

std::vector<TaskWrite> task_writes_from(std::string_view text) {
  const Value list = parse_byte_json(text);
  std::vector<TaskWrite> writes;
  for (const Value& item : list.items()) {
    const Value::Array& fields = item.items();
    if (fields.size() != 4) throw Error("a write does not have its four fields");
    const std::string& path = fields[1].text();
    if ("/" + path != normal_path("/" + path) || path.empty())
      throw Error(format("{} is no path within a workspace", path));
    writes.push_back(
        {fields[0].as<size_t>(), path, Content::from(fields[2]), fields[3].as<uint64_t>()});
  }
  return writes;
}

void write_in_task(const std::vector<int>& roots, const Caller& user,
                   const std::vector<TaskWrite>& writes, int bytes) {
  if (writes.empty()) return;
  if (!S_ISREG(status_of(bytes).st_mode)) throw Error("the bytes to write are in no regular file");
  const AsCaller as_task(user);
  TaskWriter writer(roots, writes);
  try {
    writer.stage(bytes);
  } catch (const Error& error) {
    writer.remove_staging();
    throw error.at("nothing was written");
  }
  try {
    writer.commit();
  } catch (const Error& error) {
    writer.remove_staging();
    throw error.at("the task has only part of the host's work")
        .with_cure("mend that, and sync again");
  }
  writer.remove_staging();
}

std::vector<Fd> open_roots(const View& inside, const Definition& definition) {
  std::vector<Fd> roots;
  roots.reserve(definition.roots.size());
  for (const CopiedRoot& root : definition.roots)
    roots.push_back(duplicate(must_find(inside, root.target, root.target).fd()));
  return roots;
}

void set_synced_base(const TaskRecord& record, const TaskRecord& snapshot) {
  const Fd held = lock_stacks(record, LOCK_EX);
  const Definition now = snapshot.definition();
  Definition definition = record.definition();
  for (CopiedRoot& root : definition.roots) {
    const CopiedRoot& later = same_root_in(now, root);
    root.hidden.insert(later.hidden.begin(), later.hidden.end());
    Stack& stack = definition.stacks.at(root.layer);
    stack.synced = now.stacks.at(later.layer).base;
    stack.applied.clear();
    record.layer_store().hold(ids_of(stack.synced), record.id());
  }
  record.save_durably(definition);
  copy_git_context(snapshot, record);
}

}  // namespace stockade::store
