#include "engine/images/inventory.h"

#include <sys/file.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/format.h"
#include "base/image.h"
#include "engine/images/image_store.h"
#include "engine/rootless_store.h"
#include "engine/tasks/tasks.h"

namespace stockade::engine {
namespace {

std::vector<std::string> tasks_using(const ImageStore& images, const std::string& digest) {
  std::vector<std::string> ids = images.store().task_ids();
  std::erase_if(ids, [&](const std::string& id) {
    const std::optional<store::TaskRecord> record = images.store().open_task(id);
    const std::optional<Image> image =
        record && record->is_whole() ? record->definition().image : std::nullopt;
    return !image || image->digest != digest;
  });
  return ids;
}

// Returns the reason if the image is in use.
std::optional<Error> remove_image(const Context& context, const ImageStore& images,
                                  const std::string& name, bool is_forced) {
  const std::string digest = images.find(name);
  std::map<std::string, std::string> names = images.digests_by_name();
  std::erase_if(names, [&](const auto& entry) { return entry.second != digest; });
  if (names.size() > 1 && !name.starts_with("sha256:") &&
      names.contains(ImageStore::full_name(name))) {
    images.forget(ImageStore::full_name(name));
    return std::nullopt;
  }
  Tasks(context).await_seals();
  const Fd configs = images.store().directory(Image::kConfigs);
  const Fd config = context.broker->open_at(configs.get(), digest, O_RDONLY);
  // The supervisor of each live task holds a shared lock on its image's configuration.
  if (!lock(config.get(), LOCK_EX | LOCK_NB))
    return Error(ErrorKind::kConflict, format("a live task has the image {}", name),
                 "cancel it first");
  if (const auto ids = is_forced ? std::vector<std::string>() : tasks_using(images, digest);
      !ids.empty()) {
    return Error(
        ErrorKind::kConflict,
        format(
            "{} stored tasks, such as {}, could not be resumed or committed without the image {}",
            ids.size(), ids[0], name),
        "remove them, or use --force");
  }
  for (const auto& [one, unused] : names) images.forget(one);
  context.broker->remove_tree(configs.get(), digest);
  return std::nullopt;
}

void add_images(const Context& context, const std::vector<std::string>& names, ImageList& list) {
  const ImageStore images(context);
  const Fd held = images.hold();
  std::multimap<std::optional<std::string>, std::string> digests;
  for (const std::string& name : names) digests.emplace(name, images.find(name));
  if (names.empty()) {
    std::set<std::string> named;
    for (const auto& [name, digest] : images.digests_by_name()) {
      digests.emplace(name, digest);
      named.insert(digest);
    }
    for (const std::string& digest : images.digests()) {
      if (!named.contains(digest) && !ImageStore::is_step(images.config(digest)))
        digests.emplace(std::nullopt, digest);
    }
  }
  for (const auto& [name, digest] : digests)
    list.images.push_back(describe_image(context, name, digest));
}

}  // namespace

Value ImageDescription::to_value() const {
  Value diff_ids = Value::Array{};
  for (const std::string& layer : layers) diff_ids.push("sha256:" + layer);
  Value described = Object{{"name", name},
                           {"digest", "sha256:" + digest},
                           {"layers", std::move(diff_ids)},
                           {"bytes", bytes},
                           {"config", settings}};
  if (runs_rootless) described.add("rootless", true);
  return described;
}

ImageDescription describe_image(const Context& context, std::optional<std::string> name,
                                const std::string& digest) {
  const ImageStore images(context);
  const Value config = images.config(digest);
  ImageDescription image{.name = std::move(name),
                         .digest = digest,
                         .layers = store::layer_digests_in(config),
                         .settings = config["config"],
                         .runs_rootless = context.is_admitted && context.launcher.empty()};
  for (const std::string& layer : images.layer_ids(config))
    image.bytes += images.layers().size(layer);
  return image;
}

Value ImageList::to_value() const {
  Value entries = Value::Array{};
  for (const ImageDescription& image : images) entries.push(image.to_value());
  return Object{{"images", std::move(entries)}};
}

ImageList list_images(const Context& context, const std::vector<std::string>& names) {
  ImageList all;
  for (const std::string& name : names) add_images(store_of_image(context, name), {name}, all);
  if (names.empty()) {
    for (const Context& one : all_stores(context)) add_images(one, {}, all);
  }
  std::ranges::stable_sort(all.images, {}, &ImageDescription::name);
  return all;
}

Value RemoveImagesResult::to_value() const {
  return Object{{"removed", Value::list(removed)}};
}

RemoveImagesResult remove_images(const Context& context, const RemoveImagesRequest& request) {
  RemoveImagesResult result;
  for (const std::string& name : request.names) {
    const Context holder = store_of_image(context, name);
    const ImageStore images(holder);
    const Fd held = images.hold();
    if (std::optional<Error> failure = remove_image(holder, images, name, request.is_forced)) {
      result.failures.push_back(std::move(*failure));
    } else {
      result.removed.push_back(name);
    }
    holder.broker->release_image_layers(images.store());
    images.forget_stale_aliases();
  }
  return result;
}

RemoveImagesResult prune_images(const Context& context) {
  RemoveImagesResult result;
  for (const Context& holder : all_stores(context)) {
    const ImageStore images(holder);
    const Fd held = images.hold();
    std::set<std::string> named;
    for (const auto& [name, digest] : images.digests_by_name()) named.insert(digest);
    for (const std::string& digest : images.digests()) {
      const std::string name = "sha256:" + digest;
      if (!named.contains(digest) &&
          !remove_image(holder, images, name, ImageStore::is_step(images.config(digest))))
        result.removed.push_back(name);
    }
    holder.broker->release_image_layers(images.store());
    images.forget_stale_aliases();
  }
  return result;
}

}  // namespace stockade::engine
