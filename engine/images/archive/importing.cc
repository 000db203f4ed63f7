// stockade image.

#include "engine/images/archive/operations.h"

#include <sys/file.h>
#include <unistd.h>
#include <algorithm>
#include "base/console.h"
#include "base/json.h"
#include "base/os/host_program.h"
#include "base/os/links.h"
#include "base/os/process.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/git/host_git.h"
#include "engine/images/archive/draft.h"
#include "engine/images/archive/tar_writer.h"
#include "engine/tasks/tasks.h"
#include "store/files/changes.h"

namespace stockade::engine {
namespace {

class Keeper {
 public:
  Keeper(const cli::Invocation& invocation, const Context& context)
      : invocation_(invocation), context_(context), image_store_(context) {}

  int import() const {
    const std::string& source = operand("import PATH [NAME]");
    const std::string name = given_name();
    Draft draft(context_, image_store_, most_bytes());
    try {
      std::string path;
      Fd file;
      {
        const AsCaller as_caller(context_.caller);
        file = source == "-" ? duplicate(STDIN_FILENO) : open_at(AT_FDCWD, source, O_RDONLY);
        path = source == "-" ? "" : real_path(context_.caller.expand(source));
      }
      const mode_t type = status_of(file.get()).st_mode;
      if (path.empty() || !(S_ISREG(type) || S_ISDIR(type))) {
        path.clear();
        pour(file.get(), draft.make_source().get());
      }
      draft.unpack(path, name);
    } catch (const Error& error) {
      throw(error.cure().empty() ? error.with_cure("name an OCI layout or a tar") : error)
          .at(source);
    }
    // A layout often has only a tag.
    const std::string stem = base_name(source).substr(0, base_name(source).find('.'));
    const std::string& own = draft.own_name();
    return announce(draft, draft.config(),
                    !name.empty()                                  ? name
                    : own.find_first_of(":/") != std::string::npos ? own
                    : own.empty()                                  ? stem
                                                                   : stem + ":" + own);
  }

  int pull() const {
    std::string source = operand("pull SOURCE [NAME]");
    const bool has_transport =
        is_among(source.substr(0, source.find(':')), "docker-daemon containers-storage") ||
        source.starts_with("docker://");
    if (!has_transport) source = "docker://" + source;
    const std::string place =
        source.substr(std::min(source.size(), source.find_first_not_of('/', source.find(':') + 1)));
    const std::string name = given_name().empty() ? ImageStore::full_name(place) : given_name();
    const std::string skopeo = find_on_host("skopeo", context_.caller);
    if (skopeo.empty()) throw Error("pulling needs skopeo", "install it, or import an archive");

    const ScratchDirectory scratch(context_.caller);
    const bool is_insecure = invocation_.has("--insecure") || place.starts_with("localhost:") ||
                             place.starts_with("127.0.0.1:");
    std::vector<std::string> variables;
    for (char** entry = environ; *entry; ++entry) variables.emplace_back(*entry);
    const Caller& caller = context_.caller;
    const HostProgram copy{{skopeo, "copy", "--quiet", format("--src-tls-verify={}", !is_insecure),
                            "--", source, "oci:layout:pulled"},
                           variables,
                           scratch.path(),
                           caller.uid,
                           caller.gid,
                           caller.groups};
    if (copy.run().code != 0)
      throw Error("skopeo could not pull " + place,
                  "check the name; for a private one, skopeo login");
    Draft draft(context_, image_store_, most_bytes());
    draft.unpack(scratch.path() + "/layout", name);
    return announce(draft, draft.config(), name);
  }

  int commit() const {
    const Tasks tasks(context_);
    const store::TaskRecord record = tasks.find(operand("commit ID NAME"));
    const store::Definition definition = record.definition();
    if (!definition.image)
      throw Error(format("task {} has no image", record.id()), "run it with --image");
    if (given_name().empty())
      throw Error("the new image has no name", "stockade image commit ID NAME");
    Draft draft(context_, image_store_, most_bytes());
    const Value base = image_store_.config(image_store_.find("sha256:" + definition.image->digest));
    in_child([&] {
      unlock_task_files();
      write_changes(definition, tasks.hold_still(record).layers.get(), draft.make_source().get());
      return Value();
    });
    draft.unpack({}, {});
    return announce(
        draft,
        to_json(with_layers(base, ImageStore::layers_in(parse_json(draft.config(), "a layer")))),
        given_name());
  }

  int list() const {
    std::multimap<std::string, std::string> digests;
    std::set<std::string> named;
    const Fd held = image_store_.hold();
    for (const auto& [name, digest] : image_store_.digests_by_name())
      named.insert(digests.emplace(name, digest)->second);
    for (const std::string& digest : image_store_.digests()) {
      if (!named.contains(digest)) digests.emplace("", digest);
    }
    if (invocation_.operands.size() > 1) digests.clear();
    for (auto name = invocation_.operands.begin() + 1; name != invocation_.operands.end(); ++name)
      digests.emplace(*name, image_store_.find(*name));
    Value all = Value::Array{};
    for (const auto& [name, digest] : digests) {
      all.push(described(name, digest));
      const Value& one = all.items().back();
      if (!invocation_.json)
        print(format("{:<40} {:.12} {:>4} layers {:>8} MiB\n", name.empty() ? "-" : name, digest,
                     one["layers"].items().size(), one["bytes"].integer() >> 20));
    }
    if (invocation_.json) print(to_indented_json(Object{{"images", all}}));
    return 0;
  }

  int remove() const {
    if (invocation_.operands.size() < 2)
      throw Error("no image is named", "stockade image rm NAME...");
    const Fd held = image_store_.hold();
    Value removed = Value::Array{};
    for (auto name = invocation_.operands.begin() + 1; name != invocation_.operands.end(); ++name) {
      if (remove_one(*name)) removed.push(*name);
    }
    remove_unused();
    if (invocation_.json) print(to_indented_json(Object{{"removed", removed}}));
    return removed.items().size() + 1 == invocation_.operands.size() ? 0 : store::kExitNo;
  }

 private:
  const std::string& operand(const char* usage) const {
    if (invocation_.operands.size() < 2 || invocation_.operands.size() > 3)
      throw Error("there are too few operands, or too many", format("stockade image {}", usage));
    return invocation_.operands[1];
  }

  std::string given_name() const {
    const std::optional<std::string> name =
        invocation_.operands.size() == 3 ? invocation_.operands[2] : invocation_.value("--name");
    return name ? ImageStore::full_name(*name) : "";
  }

  uint64_t most_bytes() const {
    return policies::parse_size(invocation_.value("--max-size").value_or("32GiB"))
        .value_or(INT64_MAX);
  }

  void pour(int from, int to) const {
    std::array<char, 1 << 16> block;
    for (uint64_t total = 0, size = 0;
         (size = check(read(from, block.data(), block.size()), "read it")) > 0;) {
      total += size;
      if (total > most_bytes())
        throw Error(format("it is larger than {}", policies::spell_size(most_bytes())),
                    "raise --max-size");
      write_all(to, {block.data(), size});
    }
  }

  void write_changes(const store::Definition& definition, int layers, int file) const {
    TarWriter tar(file);
    tar.add_layer(store::View(descend(layers, store::kImageLayer), Fd(), {}, Caller(), false), "");
    if (definition.has_image_folder() && !definition.roots.empty()) {
      const store::CopiedRoot& root = definition.roots[0];
      const Stacked image = image_store_.open(definition.image->layers);
      const std::string path = root.target.substr(1);
      for (size_t slash = 0; (slash = path.find('/', slash + 1)) != std::string::npos;)
        tar.add_directory(path.substr(0, slash),
                          image.find(path.substr(0, slash)).value().status());
      const struct stat top = image.find(path).value().status();
      tar.add_layer(store::view_of(definition, root, layers), path, Owner{top.st_uid, top.st_gid});
    }
    tar.finish();
  }

  Value described(const std::string& name, const std::string& digest) const {
    const Value config = image_store_.config(digest);
    uint64_t bytes = 0;
    for (const std::string& layer : ImageStore::layers_in(config))
      bytes += tree_size(image_store_.open({layer}).fd());
    return Object{{"name", name.empty() ? std::nullopt : std::optional(name)},
                  {"digest", "sha256:" + digest},
                  {"layers", config["rootfs"]["diff_ids"]},
                  {"bytes", bytes},
                  {"config", config["config"]}};
  }

  int announce(const Draft& draft, const std::string& config, const std::string& name) const {
    const std::string full = ImageStore::full_name(name);
    const std::string digest = draft.keep(config, full);
    if (!invocation_.quiet && !invocation_.json) tell("it is the image " + full);
    print(invocation_.json ? to_indented_json(described(full, digest))
                           : format("sha256:{}\n", digest));
    return 0;
  }

  std::vector<std::string> tasks_with(const std::string& digest) const {
    std::vector<std::string> ids = image_store_.store().task_ids();
    std::erase_if(ids, [&](const std::string& id) {
      const std::optional<store::TaskRecord> record = image_store_.store().open_task(id);
      const std::optional<Image> image =
          record && record->is_whole() ? record->definition().image : std::nullopt;
      return !image || image->digest != digest;
    });
    return ids;
  }

  // A name goes alone while the image has another.
  bool remove_one(const std::string& name) const {
    const std::string digest = image_store_.find(name);
    std::map<std::string, std::string> names = image_store_.digests_by_name();
    std::erase_if(names, [&](const auto& entry) { return entry.second != digest; });
    if (names.size() > 1 && !name.starts_with("sha256:") &&
        names.contains(ImageStore::full_name(name))) {
      image_store_.forget(ImageStore::full_name(name));
      return true;
    }
    Tasks(context_).await_seals();
    const Fd configs = image_store_.store().directory(Image::kConfigs);
    const Fd config = open_at(configs.get(), digest, O_RDONLY);
    if (!lock(config.get(), LOCK_EX | LOCK_NB)) {
      tell(format("a live task has the image {}", name), "cancel it first");
      return false;
    }
    if (const auto ids =
            invocation_.has("--force") ? std::vector<std::string>() : tasks_with(digest);
        !ids.empty()) {
      tell(
          format(
              "{} stored tasks, such as {}, could not be resumed or committed without the image {}",
              ids.size(), ids[0], name),
          "remove them, or use --force");
      return false;
    }
    for (const auto& [one, unused] : names) image_store_.forget(one);
    remove_tree(configs.get(), digest);
    return true;
  }

  // Each is renamed first, so that no part of one is ever taken for the whole.
  void remove_unused() const {
    std::set<std::string> used = {ImageStore::kFrame};
    for (const std::string& digest : image_store_.digests()) {
      used.insert(digest);
      std::ranges::copy(ImageStore::layers_in(image_store_.config(digest)),
                        std::inserter(used, used.end()));
    }
    for (const char* place : {Image::kLayers, "images/folders"}) {
      const Fd directory = image_store_.store().directory(place);
      remove_tree(directory.get(), ".old");
      for (const std::string& name : list_directory(directory.get())) {
        if (used.contains(name)) continue;
        check(renameat(directory.get(), name.c_str(), directory.get(), ".old"), "remove a layer");
        remove_tree(directory.get(), ".old");
      }
    }
  }

  const cli::Invocation& invocation_;
  const Context& context_;
  ImageStore image_store_;
};

}  // namespace

Value with_layers(Value config, const std::vector<std::string>& digests) {
  Value layers = config["rootfs"];
  Value all = layers["diff_ids"];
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

int manage_images(const cli::Invocation& invocation, const Context& context) {
  const std::map<std::string, int (Keeper::*)() const> acts = {{"import", &Keeper::import},
                                                               {"pull", &Keeper::pull},
                                                               {"commit", &Keeper::commit},
                                                               {"ls", &Keeper::list},
                                                               {"rm", &Keeper::remove}};
  const auto act = acts.find(invocation.operands[0]);
  if (act == acts.end())
    throw Error(format("there is no command image {}", invocation.operands[0]),
                "use ls, import, pull, commit or rm");
  return (Keeper(invocation, context).*act->second)();
}

}  // namespace stockade::engine
