#pragma once

#include <set>
#include <string>

#include "store/layers/capture.h"
#include "store/task_record.h"

// A task's writable directories as stacks of layers: reading them, and freezing them for others to
// share. `files` is the directory of the task's upper layers: TaskRecord::layers(), or what a live
// task's supervisor gives.
namespace stockade::store {

// Returns which marks the layers of the stack `name` have.
Marks marks_of(bool privileged, const std::string& name);
// Returns Layer::user for what a run writes to the stack `name`. An image's files keep their owners
// whichever user a run has, so their layers name the first id of the run's block.
Owner layer_user(Owner on_host, bool privileged, const std::string& name);

// Returns all that a task in an image sees of that image.
View whole_view_of_image(const TaskRecord& record, int files);
bool is_image_stack(const std::string& name);
// Returns the name that the stack of an image has among `stacks`, or would get.
const char* image_stack_name(const Stacks& stacks);

// Returns one writable directory as the task saw it. Hold the task's lock, or have it frozen.
View view_of(const TaskRecord& record, int files, const std::string& name, HiddenPaths hidden = {});
// Returns only what the task and its ancestors wrote there.
View own_view_of(const TaskRecord& record, int files, const std::string& name);
// Returns what the task's changes there are measured against: the frozen base, with hidden paths
// left out, beneath what earlier runs applied. The latter are the view's own layers.
View base_view_of(const TaskRecord& record, const Definition& definition, const std::string& name,
                  HiddenPaths hidden = {});

// Moves each upper layer of an ended task into the layer store. Nothing is copied, and the task's
// files read the same at every step. Returns the task's stacks.
Stacks freeze_upper_layers(const TaskRecord& record);

// Returns the stacks for an ended task's next run, which goes on in the same upper layers.
Stacks stacks_to_resume(const TaskRecord& record);

// Returns stacks that show the task's files as they are now, which `holder` then holds. An ended
// task's upper layers become layers as they are. Of a live task, which must be frozen, what has
// changed since its last snapshot is copied.
Stacks snapshot_stacks(const TaskRecord& record, int files, bool is_live,
                       const std::string& holder);

// The steps of a snapshot of a live task, for a caller that keeps the task frozen only for the
// first. The layers have the task as their holder.
//
// Guards a task's stacks: shared while they are read, and exclusive while they are changed.
Fd lock_stacks(const TaskRecord& record, int operation);
// Both need the exclusive lock. The second leaves out the conversation, and its layers have the
// marks of kLooseCapture.
Stacks capture_stacks(const TaskRecord& record, int files);
Layers capture_loose_files(const TaskRecord& record, int files);
inline constexpr const char* kLooseCapture = "loose-files";
// Squashes what those have made too deep.
void squash_captures(const TaskRecord& record);

// Copies the entries of `files` that belong to no stack, such as a harness's conversation. For a
// turn, `files` are still the task's present ones.
void copy_loose_files(const TaskRecord& record, int files, int to);
// Copies all entries that are kept after a task ends, with their overlay marks.
void copy_kept_files(int files, int to);
// Removes the entries that are needed only while the task runs.
void remove_transient_files(int files);

// Returns every layer that the task's stored files refer to.
std::set<std::string> layers_used_by(const TaskRecord& record);
// Releases the task's holds on all other layers. It searches every layer.
void release_needless_holds(const TaskRecord& record);
void release_needless_holds_locked(const TaskRecord& record);  // Needs the exclusive lock.
// Call this when a run has ended, with the task's claim. It drops what snapshots of the live task
// had kept for the next one, and squashes deep stacks.
void tidy_stacks(const TaskRecord& record);

}  // namespace stockade::store
