#include "engine/images/archive/unpacker.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/digest.h"
#include "base/error.h"
#include "base/json.h"
#include "base/os/links.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/images/archive/extractor.h"
#include "engine/images/image_store.h"

namespace stockade::engine {
namespace {

constexpr size_t kLongestDocument = 4 << 20;

std::string text_of(const Value& table, const char* key) {
  return table.is_null() || table[key].is_null() ? "" : table[key].text();
}

void check_digest(const std::string& what, const std::string& actual, const std::string& claimed) {
  if (actual != claimed)
    throw Error(format("{} has the digest {}, not {}", what, actual, claimed),
                "fetch or save the image again");
}

// Where an archive keeps the parts of one image.
struct ImageParts {
  std::string name;
  std::string config;                  // A path, as is each layer.
  std::vector<std::string> layers;     // The lowest first.
  std::vector<std::string> manifests;  // The digests of its manifest, and of the indexes above.
};

// Returns the only image, or else the one whose name or tag is `wanted`.
template <typename Name>
const Value& choose(const Value::Array& images, const std::string& wanted, Name name_of) {
  std::vector<std::string> names;
  for (const Value& image : images) {
    const std::string& name = names.emplace_back(name_of(image));
    if (images.size() == 1 || (!name.empty() && (name == wanted || name + ":latest" == wanted ||
                                                 wanted.ends_with(":" + name))))
      return image;
  }
  throw Error(format("it holds {} images for linux/{}", images.size(), kArchitecture),
              images.empty() ? "fetch one that is" : "name one of: " + join(names, ", "));
}

// A directory that holds an OCI layout, the output of `docker save`, or a plain root file system.
class Bundle {
 public:
  explicit Bundle(std::string directory) : directory_(std::move(directory)) {}

  bool is_docker() const {
    return has("manifest.json") && (has("repositories") || has("oci-layout") || !has("etc")) &&
           read_file(AT_FDCWD, path("manifest.json")).find("\"Layers\"") != std::string::npos;
  }
  bool is_layout() const { return has("oci-layout"); }

  ImageParts list_docker(const std::string& wanted) const {
    const auto name_of = [&](const Value& image) {
      const std::vector<std::string> tags =
          image["RepoTags"].is_null() ? std::vector<std::string>() : image["RepoTags"].texts();
      return tags.empty() ? "" : std::ranges::count(tags, wanted) > 0 ? wanted : tags[0];
    };
    const Value manifest = document(path("manifest.json"));
    const Value& image = choose(manifest.items(), wanted, name_of);
    ImageParts parts{name_of(image), verified(image["Config"].text())};
    for (const std::string& layer : image["Layers"].texts()) parts.layers.push_back(path(layer));
    return parts;
  }

  ImageParts list_layout(const std::string& wanted) const {
    const auto name_of = [](const Value& entry) {
      const std::string whole = text_of(entry["annotations"], "io.containerd.image.name");
      return whole.empty() ? text_of(entry["annotations"], "org.opencontainers.image.ref.name")
                           : whole;
    };
    ImageParts parts;
    Value manifest = document(path("index.json"));
    while (!manifest["manifests"].is_null()) {  // No index can list its own digest, so this ends.
      Value::Array entries = manifest["manifests"].items();
      std::erase_if(entries, [](const Value& entry) {
        return (!entry["platform"].is_null() && !is_for_this_machine(entry["platform"])) ||
               !text_of(entry["annotations"], "io.containerd.manifest.subject").empty();
      });
      // Of the variants of one image, the plainest runs on every processor.
      std::ranges::stable_sort(
          entries, {}, [](const Value& entry) { return text_of(entry["platform"], "variant"); });
      std::set<std::string> seen;
      std::erase_if(entries, [&](const Value& entry) {
        return !entry["platform"].is_null() && !seen.insert(name_of(entry)).second;
      });
      const Value& entry = choose(entries, wanted, name_of);
      if (parts.name.empty()) parts.name = name_of(entry);
      parts.manifests.push_back(entry["digest"].text());
      manifest = document(blob(entry));
    }
    parts.config = blob(manifest["config"]);
    if (manifest["layers"].is_null()) return parts;
    for (const Value& layer : manifest["layers"].items()) parts.layers.push_back(blob(layer));
    return parts;
  }

  static Value document(const std::string& file) {
    return parse_json(read_file(AT_FDCWD, file, kLongestDocument), base_name(file));
  }

  static bool is_for_this_machine(const Value& platform) {
    return text_of(platform, "os") == "linux" && text_of(platform, "architecture") == kArchitecture;
  }

 private:
  bool has(const char* name) const {
    return status_at(AT_FDCWD, join_path(directory_, name)).has_value();
  }

  std::string path(const std::string& name) const {
    std::string whole = real_path(join_path(directory_, name));
    if (whole.empty() || !path_within(whole, directory_) ||
        !S_ISREG(status_at(AT_FDCWD, whole).value().st_mode))
      throw Error(format("{} is missing, or is no file within it", name),
                  "fetch or save the image again");
    return whole;
  }

  // Like path(), and if the file is named for a digest, checks that it has that digest.
  std::string verified(const std::string& name) const {
    const std::string claimed = base_name(name.substr(name.find(':') + 1)).substr(0, 64);
    if (claimed.size() == 64 && from_hex(claimed))
      check_digest(name, sha256_of_file(open_at(AT_FDCWD, path(name), O_RDONLY).get()), claimed);
    return path(name);
  }

  std::string blob(const Value& descriptor) const {
    const std::string& digest = descriptor["digest"].text();
    if (!digest.starts_with("sha256:") || digest.size() != 71 || !from_hex(digest.substr(7)))
      throw Error(format("{} is no SHA-256", digest), "save the image again");
    return verified("blobs/sha256/" + digest.substr(7));
  }

  std::string directory_;
};

std::string in_draft(const std::string& name) {
  return join_path(unpacker::kDraft, name);
}

std::string place_of_layer(size_t index) {
  return in_draft(format("layers/{}", index));
}

void describe_plain_root(const std::string& digest) {
  const Value layers = Object{{"type", "layers"}, {"diff_ids", Value::Array{"sha256:" + digest}}};
  create_file(AT_FDCWD, in_draft("config"),
              to_json(Object{{"architecture", kArchitecture},
                             {"os", "linux"},
                             {"config", Object{}},
                             {"rootfs", layers}}),
              0644);
}

ImageParts unpack(std::string source, uint64_t most, const std::string& wanted, bool has_one_id) {
  make_directory(AT_FDCWD, in_draft("layers"), 0755);
  if (wanted == unpacker::kOneLayer) {
    describe_plain_root(Extractor(most, has_one_id).extract(source, place_of_layer(0), true));
    return {};
  }
  std::string digest;
  if (!open_if_present(AT_FDCWD, source, O_PATH | O_DIRECTORY)) {
    digest = Extractor(most, has_one_id).extract(source, in_draft("outer"), false);
    source = in_draft("outer");
  }
  const Bundle bundle(source);
  if (!bundle.is_layout() && !bundle.is_docker()) {
    if (digest.empty()) throw Error("it is a directory, but no OCI layout", "import a tar of it");
    check(rename(source.c_str(), place_of_layer(0).c_str()), "keep a layer");
    describe_plain_root(digest);
    return {};
  }

  ImageParts parts = bundle.is_layout() ? bundle.list_layout(wanted) : bundle.list_docker(wanted);
  const Value config = Bundle::document(parts.config);
  if (!Bundle::is_for_this_machine(config))
    throw Error(
        format("the image is for {}/{}", text_of(config, "os"), text_of(config, "architecture")),
        format("fetch one for linux/{}", kArchitecture));
  const std::vector<std::string> digests = store::layer_digests_in(config);
  if (digests.size() != parts.layers.size())
    throw Error("its manifest and its configuration have different numbers of layers",
                "build it again");
  Extractor extractor(most, has_one_id);
  for (size_t index = 0; index < digests.size(); ++index) {
    const std::string name = format("layer {}", index + 1);
    try {
      digest = extractor.extract(parts.layers[index], place_of_layer(index), true);
    } catch (const Error& error) {
      throw error.at(name);
    }
    check_digest(name, digest, digests[index]);
  }
  create_file(AT_FDCWD, in_draft("config"), read_file(AT_FDCWD, parts.config), 0644);
  return parts;
}

}  // namespace

int unpacker::run(const std::vector<std::string>& arguments) {
  umask(022);
  Value outcome;
  try {
    const ImageParts parts =
        unpack(arguments.at(0), parse_number<uint64_t>(arguments.at(1)).value(), arguments.at(2),
               arguments.at(3) == "1");
    outcome = Object{{"name", parts.name}, {"manifests", Value::list(parts.manifests)}};
  } catch (const Error& error) {
    outcome =
        Object{{"reason", error.what()},
               {"code", error.code()},
               {"cure", error.cure().empty() ? "fetch or save the image again" : error.cure()}};
  }
  create_file(AT_FDCWD, in_draft("outcome"), to_json(outcome), 0644);
  return 0;
}

}  // namespace stockade::engine
