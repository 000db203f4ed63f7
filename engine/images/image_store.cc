#include "engine/images/image_store.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>

#include "base/digest.h"
#include "base/error.h"
#include "base/image.h"
#include "base/json.h"
#include "base/text.h"
#include "store/image_changes.h"

namespace stockade::engine {
namespace {

constexpr const char* kNames = "images/names";
constexpr const char* kAliasPrefix = ".alias-";
constexpr std::string_view kAlgorithm = "sha256:";

// A name is stored as a file, with a plus for each slash. No valid name has a plus.
std::string swapped(std::string text, char from, char to) {
  std::ranges::replace(text, from, to);
  return text;
}

std::string file_of_alias(const std::string& alias) {
  return kAliasPrefix + sha256_hex(alias);
}

}  // namespace

std::string ImageStore::full_name(const std::string& name) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) || std::string_view("._-:/@").find(c) != std::string_view::npos;
  };
  if (name.empty() || name.size() > 220 || !std::isalnum(static_cast<unsigned char>(name[0])) ||
      !std::ranges::all_of(name, is_allowed) || name == "none" || name.starts_with(kAlgorithm))
    throw Error(format("\"{}\" is not a name for an image", name),
                "write it as debian:12, in letters, digits and . _ - : /");
  return name.find(':', name.rfind('/') + 1) == std::string::npos ? name + ":latest" : name;
}

Fd ImageStore::hold() const {
  Fd directory = access().open_at(store_.directory("images").get(), ".", O_RDONLY);
  store_.lock_exclusively(directory.get(), "another command that changes images", kImageWaitLimits);
  return directory;
}

std::optional<std::string> ImageStore::digest_named(const std::string& name) const {
  return access().read_if_present(store_.directory(kNames).get(),
                                  swapped(full_name(name), '/', '+'));
}

std::string ImageStore::find(const std::string& name) const {
  const bool is_digest = name.starts_with(kAlgorithm);
  if (auto digest = is_digest ? std::nullopt : digest_named(name)) return *digest;
  if (const size_t at = name.find("@sha256:"); at != std::string::npos) {
    if (std::optional<std::string> digest = find_alias(name.substr(at + 1))) return *digest;
  }
  std::string digits = name.substr(is_digest ? kAlgorithm.size() : 0);
  if (digits.size() == 64 && from_hex(digits) &&
      access().status_at(store_.directory(Image::kConfigs).get(), digits))
    return digits;
  std::vector<std::string> found = digests();
  std::erase_if(found, [&](const std::string& digest) {
    return digits.size() < 12 || !digest.starts_with(digits);
  });
  if (found.empty() && !is_digest) {
    // Docker saves "debian" as "REGISTRY/library/debian", and users write either form.
    const std::string wanted = full_name(name);
    const auto is_long_form = [](const std::string& whole, const std::string& brief) {
      const std::string rest = whole.substr(whole.find('/') + 1);
      return rest == "library/" + brief || (brief.find('/') != std::string::npos && rest == brief);
    };
    for (const auto& [stored, digest] : digests_by_name()) {
      if ((is_long_form(stored, wanted) && !find_alias("whole " + stored)) ||
          (stored.find('/') == std::string::npos && is_long_form(wanted, stored)))
        found.push_back(digest);
    }
  }
  if (found.size() == 1) return found[0];
  throw Error(ErrorKind::kNotFound, format("there is no image {}", name),
              "see stockade image ls; or stockade image import or pull it", ENOENT);
}

Value ImageStore::config(const std::string& digest) const {
  return parse_json(access().read_file(store_.directory(Image::kConfigs).get(), digest),
                    "the image's configuration");
}

Value ImageStore::with_layers(Value config, const std::vector<std::string>& digests) {
  Value layers = config["rootfs"];
  Value all = layers["diff_ids"].is_null() ? Value::Array{} : layers["diff_ids"].items();
  Value history = config["history"];
  for (const std::string& digest : digests) {
    all.push("sha256:" + digest);
    if (!history.is_null()) history.push(Object{{"created_by", "stockade"}});
  }
  layers.set("diff_ids", all);
  config.set("rootfs", layers);
  if (!history.is_null()) config.set("history", history);
  return config;
}

std::map<std::string, std::string> ImageStore::digests_by_name() const {
  const Fd names = store_.directory(kNames);
  std::map<std::string, std::string> all;
  for (const std::string& name : access().list_directory(names.get())) {
    if (auto digest =
            name.starts_with('.') ? std::nullopt : access().read_if_present(names.get(), name))
      all[swapped(name, '+', '/')] = *digest;
  }
  return all;
}

std::vector<std::string> ImageStore::digests() const {
  std::vector<std::string> all = access().list_directory(store_.directory(Image::kConfigs).get());
  std::erase_if(all, [](const std::string& name) { return !from_hex(name); });
  return all;
}

store::LayerStore ImageStore::layers() const {
  // A confined worker may not move them. Its monitor has done so.
  if (access().state_owner() == geteuid()) store::migrate_image_layers(store_.path());
  return store::LayerStore(store_.path(), access());
}

store::ImageNode ImageStore::open(const std::vector<std::string>& ids) const {
  layers();  // Moves the layers of format 1 to where they are looked for.
  store::Layers stack;
  for (const std::string& id : ids) stack.push_back({id});
  return store::ImageNode::root_of(store_.path(), stack, access());
}

void ImageStore::give_name(const std::string& digest, const std::string& name) const {
  access().replace_file_durably(store_.directory(kNames).get(), swapped(full_name(name), '/', '+'),
                                digest);
}

void ImageStore::give_alias(const std::string& digest, const std::string& alias) const {
  access().replace_file(store_.directory(kNames).get(), file_of_alias(alias), digest);
}

std::optional<std::string> ImageStore::find_alias(const std::string& alias) const {
  std::optional<std::string> digest =
      access().read_if_present(store_.directory(kNames).get(), file_of_alias(alias));
  const bool is_stored = digest && digest->size() == 64 &&
                         access().status_at(store_.directory(Image::kConfigs).get(), *digest);
  return is_stored ? digest : std::nullopt;
}

void ImageStore::forget_stale_aliases() const {
  const Fd names = store_.directory(kNames);
  const std::vector<std::string> stored = digests();
  for (const std::string& file : access().list_directory(names.get())) {
    if (file.starts_with(kAliasPrefix) &&
        std::ranges::count(stored, access().read_file(names.get(), file)) == 0)
      access().remove_tree(names.get(), file);
  }
}

bool ImageStore::is_step(const Value& config) {
  return config["stockade"].is<Object>() && config["stockade"].find("step");
}

std::vector<std::string> ImageStore::tasks_of_build(const Value& config) {
  const Value* tasks = config["stockade"].is<Object>() ? config["stockade"].find("tasks") : nullptr;
  return tasks ? tasks->texts() : std::vector<std::string>();
}

std::vector<std::string> ImageStore::layer_ids(const Value& config) const {
  std::vector<std::string> ids = store::ids_of(store::image_stack(config, layers()));
  std::erase(ids, store::kFrameLayer);
  return ids;
}

store::View ImageStore::view(const Value& config) const {
  store::Layers stack;
  for (const std::string& id : layer_ids(config)) stack.push_back({id});
  return {{}, layers().open(stack), store::Marks::kUser, {}, access()};
}

void ImageStore::drop_abandoned_draft() const {
  const Fd images = access().open_if_present(AT_FDCWD, store_.path() + "/images", O_RDONLY);
  if (images && lock(images.get(), LOCK_EX | LOCK_NB))
    access().remove_tree(store_.directory("volumes").get(), store::kImageDraftVolume);
}

void ImageStore::forget(const std::string& name) const {
  access().remove_tree(store_.directory(kNames).get(), swapped(name, '/', '+'));
}

}  // namespace stockade::engine
