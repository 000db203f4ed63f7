#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/os/caller.h"
#include "store/files/changes.h"
#include "store/task_record.h"

// The two steps of a sync that need the rights of the state directory's owner.
namespace stockade::store {

// A path of a task that is to have other content.
struct TaskWrite {
  size_t root;
  std::string path;
  Content wanted;
  uint64_t size;  // Of a file's bytes or a link's target.
};

// Convert to the form that passes between processes, and back.
std::string to_text(const std::vector<TaskWrite>& writes);
std::vector<TaskWrite> task_writes_from(std::string_view text);

// Makes the writes beneath `roots`, the mounted directories of a task that is not running, with the
// rights of the task's `user`. A directory must come before its contents. `bytes` is a file with
// each write's bytes in turn. All are staged first, so a full disk changes nothing. No link is
// followed.
void write_in_task(const std::vector<int>& roots, const Caller& user,
                   const std::vector<TaskWrite>& writes, int bytes);
// Opens those directories, given the task's root.
std::vector<Fd> open_roots(const View& inside, const Definition& definition);

// Makes the base of `snapshot` what the changes of `record` are measured against.
void set_synced_base(const TaskRecord& record, const TaskRecord& snapshot);

}  // namespace stockade::store
