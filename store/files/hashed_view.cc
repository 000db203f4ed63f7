#include "store/files/hashed_view.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "store/layers/layer_store.h"

namespace stockade::store {
namespace {

constexpr size_t kDigestLength = 64;

// With the times in the key, no digest is believed of a file that was altered or restored.
std::string digest_key(const struct stat& file) {
  return format("{} {} {} {}", file.st_ino, file.st_size, nanoseconds_of(file.st_mtim),
                nanoseconds_of(file.st_ctim));
}

}  // namespace

LayerDigests LayerDigests::of_layer(const TaskRecord& record, const std::string& id) {
  return {format("{}/{}/{}/{}", record.state(), LayerStore::kDirectory, id, kFile),
          record.access()};
}

// Each line is a digest and then its key.
void LayerDigests::load() {
  if (digests_) return;
  digests_.emplace();
  try {
    const std::string text = access_->read_if_present(AT_FDCWD, path_, SIZE_MAX).value_or("");
    for (const std::string_view line : split(text, '\n')) {
      if (line.find(' ') == kDigestLength && from_hex(line.substr(0, kDigestLength)))
        digests_->emplace(line.substr(kDigestLength + 1), line.substr(0, kDigestLength));
    }
  } catch (const Error&) {
    digests_->clear();
  }
}

const std::string* LayerDigests::find(const struct stat& file) {
  load();
  const auto found = digests_->find(digest_key(file));
  return found == digests_->end() ? nullptr : &found->second;
}

void LayerDigests::add(const struct stat& file, const std::string& digest) {
  constexpr uint64_t kCostOfOpening = 4096;
  load();
  (*digests_)[digest_key(file)] = digest;
  new_bytes_ += file.st_size + kCostOfOpening;
}

void LayerDigests::save() const try {
  constexpr uint64_t kWorthSaving = 64 << 10;
  if (new_bytes_ < kWorthSaving) return;
  std::string text;
  for (const auto& [key, digest] : *digests_) text += format("{} {}\n", digest, key);
  const Fd directory = access_->open_at(AT_FDCWD, parent_path(path_), O_PATH | O_DIRECTORY);
  access_->replace_file(directory.get(), base_name(path_), text);
} catch (const Error&) {
  return;  // The disk is full, or this is a worker of the service.
}

HashedView HashedView::of_task(const TaskRecord& record, const std::string& name,
                               const Stack& stack, View view) {
  HashedView hashed(std::move(view));
  hashed.has_upper_ = true;
  hashed.digests_.emplace_back(
      format("{}/tasks/{}/{}", record.state(), record.id(), LayerDigests::file_of_upper(name)),
      record.access());
  hashed.add_layers(record, stack.own);
  hashed.add_layers(record, stack.base);
  return hashed;
}

HashedView HashedView::of_base(const TaskRecord& record, const Stack& stack, View view) {
  HashedView hashed(std::move(view));
  hashed.add_layers(record, stack.applied);
  hashed.add_layers(record, stack.latest_base());
  return hashed;
}

void HashedView::add_layers(const TaskRecord& record, const Layers& layers) {
  for (const Layer& layer : layers) digests_.push_back(LayerDigests::of_layer(record, layer.id));
}

Content HashedView::content_of(const std::optional<Node>& node) {
  // The view has one more layer if the task's upper layer was frozen just before it was opened.
  if (!node || !node->is_file() || node->parts.front().layer >= digests_.size())
    return Content::of(view_, node);
  LayerDigests& digests = digests_[node->parts.front().layer];
  if (const std::string* known = digests.find(node->status))
    return {Content::Type::kFile, node->status.st_mode & 0777, *known};
  Content content = Content::of(view_, node);
  if (!content.digest.empty()) digests.add(node->status, content.digest);
  return content;
}

void HashedView::save(bool has_ended) const {
  for (size_t layer = has_upper_ && !has_ended ? 1 : 0; layer < digests_.size(); ++layer)
    digests_[layer].save();
}

}  // namespace stockade::store
