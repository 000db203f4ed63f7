#include "engine/images/archive/building.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <list>

#include "base/digest.h"
#include "base/json.h"
#include "base/os/links.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/images/archive/copy_layer.h"
#include "engine/images/archive/step_cache.h"
#include "engine/images/archive/step_tasks.h"
#include "engine/images/links_in_root.h"
#include "engine/run/container_policy.h"
#include "engine/user_text.h"

namespace stockade::engine {
namespace {

// A compressed file need not hold a tar, so this only says whether to try.
bool may_be_archive(int file) {
  constexpr size_t kPlaceOfMagic = 257;
  std::string start(kPlaceOfMagic + 5, '\0');
  check(pread(file, start.data(), start.size(), 0), "read a file to add");
  return start.ends_with("ustar") ||
         std::ranges::any_of(std::array{"\x1f\x8b", "BZh",
                                        "\xfd"
                                        "7zXZ",
                                        "\x28\xb5\x2f\xfd"},
                             [&](const char* magic) { return start.starts_with(magic); });
}

bool is_granted(const std::string& registry, const policies::NetworkPolicy& network) {
  constexpr uint16_t kHttps = 443;
  const size_t colon = registry.find(':');
  const policies::Endpoint endpoint{
      policies::normal_host(registry.substr(0, colon)).value_or(""),
      colon == std::string::npos ? kHttps : policies::parse_port(registry.substr(colon + 1))};
  const auto covers = [&](const policies::Target& target) { return target.covers(endpoint); };
  return std::ranges::any_of(network.allow, covers) && std::ranges::none_of(network.deny, covers);
}

struct BuildInput {
  std::string folder;  // Real.
  Dockerfile dockerfile;
  IgnorePatterns ignored;
};

BuildInput read_input(const Context& context, const BuildRequest& request) {
  const AsCaller as_caller(context.caller);
  const std::string folder = real_path(context.caller.expand(request.folder));
  if (folder.empty() || !S_ISDIR(status_at(AT_FDCWD, folder).value().st_mode))
    throw Error(format("the context {} is no folder", request.folder),
                "name the folder that has the files to copy");
  // A link of the folder's must not make an error quote a file from elsewhere.
  const auto own_file = [&](const std::string& path) {
    const std::string real = real_path(path);
    if (!real.empty() && path_within(real_path(parent_path(path)), folder) &&
        !path_within(real, folder))
      throw Error(format("{} is a link that leaves the context", path),
                  "name its target, or copy that there");
    return !real.empty();
  };
  std::string path =
      request.dockerfile.empty() ? join_path(request.folder, "Dockerfile") : request.dockerfile;
  for (const char* other : {"dockerfile", "Containerfile"}) {
    if (request.dockerfile.empty() && real_path(path).empty() &&
        !real_path(join_path(folder, other)).empty())
      path = join_path(request.folder, other);
  }
  path = normal_path(path);
  if (!request.text) own_file(context.caller.expand(path));
  BuildInput input{
      folder, Dockerfile::parse(
                  request.text ? clean_text(*request.text, path) : read_user_text(path), path)};
  for (const std::string& file :
       {join_path(folder, ".dockerignore"), context.caller.expand(path + ".dockerignore")}) {
    if (own_file(file)) input.ignored = IgnorePatterns(split(read_user_text(file), '\n'));
  }
  return input;
}

StepTasks::Settings settings_of_tasks(const BuildRequest& request, const std::string& folder) {
  StepTasks::Settings settings{
      request.policy,   ImageStore::full_name(request.name), folder, request.secrets, {},
      request.on_output};
  for (const auto& [name, value] : request.arguments) {
    if (is_proxy_argument(name)) settings.proxies[name] = value;
  }
  return settings;
}

class Builder {
 public:
  Builder(const Context& context, const BuildRequest& request, const BuildInput& input)
      : context_(context),
        request_(request),
        cache_(context),
        tasks_(context, settings_of_tasks(request, input.folder)),
        folder_{{open_real_directory(input.folder), context.caller}, "", input.ignored} {
    folder_.hides = [&input, is_hidden = hidden_path_test(context, request.policy.files)](
                        const std::string& path) {
      return is_hidden(join_path(input.folder, path));
    };
  }

  BuildResult run(const Dockerfile& file) && {
    const BuildPlan plan =
        BuildPlan::of(file, {request_.arguments, request_.target, [&](const std::string& name) {
                               return files_of({.image = name}).config["config"];
                             }});
    if (!plan.unused_arguments.empty())
      context_.notify({format("{} has no ARG {}", file.name, join(plan.unused_arguments, ", "))});
    size_t count = 0;
    for (const BuildPlan::Stage& stage : plan.stages) {
      count += stage.steps.size();
      for (const BuildPlan::Step& step : stage.steps) at_place(step, [&] { check_early(step); });
    }
    for (const BuildPlan::Stage& stage : plan.stages) {
      files_ = stage.base.is_context() ? BuiltFiles::empty() : files_of(stage.base);
      for (const BuildPlan::Step& step : stage.steps) take_step(step, count);
      stages_.push_back(files_);
    }
    keep(plan.stages.back().settings);
    return std::move(result_);
  }

 private:
  static void at_place(const BuildPlan::Step& step, const std::function<void()>& action) try {
    action();
  } catch (const Error& error) {
    throw error.at(step.place);
  }

  // A missing file or secret should not wait for the steps before it.
  void check_early(const BuildPlan::Step& step) const {
    if (const auto* run = std::get_if<RunStep>(&step.action)) tasks_.check_secrets(*run);
    const auto* copy = std::get_if<CopyStep>(&step.action);
    if (!copy || !copy->from.is_context()) return;
    for (const std::string& source : copy->sources) {
      if (!is_url(source)) folder_.match(source);
    }
  }

  void take_step(const BuildPlan::Step& step, size_t count) {
    result_.steps.push_back({step.place, step.text, true});
    title_ = format("[{}/{}] {}", result_.steps.size(), count, step.text.substr(0, 200));
    at_place(step,
             [&] { std::visit([&](const auto& action) { carry_out(action); }, step.action); });
    sources_.clear();
    if (result_.steps.back().was_cached)
      context_.notify({.text = title_ + " (cached)", .show = Notice::Show::kUnlessQuiet});
  }

  void announce() {
    if (std::exchange(result_.steps.back().was_cached, false))
      context_.notify({.text = title_, .show = Notice::Show::kUnlessQuiet});
  }

  const BuiltFiles& files_of(const FileSource& source) {
    if (source.stage) return stages_.at(*source.stage);
    if (const auto known = named_.find(source.image); known != named_.end()) return known->second;
    const std::string digest =
        find_or_pull(context_, source.image, request_.pulling, request_.policy.network);
    return named_[source.image] = {cache_.images().config(digest), digest};
  }

  const CopySource& source_of(const BuiltFiles& files) {
    return sources_.emplace_back(CopySource{cache_.images().view(files.config), files.identity()});
  }

  const CopySource& source_of(const FileSource& source) {
    return source.is_context() ? folder_ : source_of(files_of(source));
  }

  // `make` returns the result, and leaves in `keys` those under which it is to be found.
  using Keys = std::vector<std::string>;
  BuiltFiles cached(const Keys& all, const std::function<BuiltFiles(Keys& keys)>& make) {
    std::optional<BuiltFiles> files = request_.uses_cache ? cache_.find(all) : std::nullopt;
    if (!files) {
      announce();
      const Fd held = cache_.hold(all.at(0));
      if (request_.uses_cache) files = cache_.find(all);
      if (Keys keys = all; !files) {
        files = make(keys);
        for (const std::string& key : all)
          cache_.set(key, std::ranges::count(keys, key) > 0 ? files->digest : "");
      }
    }
    std::ranges::copy(ImageStore::tasks_of_build(files->config),
                      std::back_inserter(result_.steps.back().tasks));
    return std::move(*files);
  }

  BuiltFiles with(const CopyLayer& layer) {
    if (layer.changes_nothing()) return files_;
    const std::string key = format("copy {} {}", files_.identity(), layer.digest());
    return cached({key}, [&](Keys&) {
      return cache_.add(files_, "", [&](TarWriter& tar) { layer.write(tar); });
    });
  }

  void carry_out(const DirectoryStep& step) {
    const store::View image = cache_.images().view(files_.config);
    CopyLayer layer(image);
    if (!layer.is_directory(step.path)) layer.set_owner(step.owner);
    layer.add_directories(step.path);
    files_ = with(layer);
  }

  void carry_out(const CopyStep& step) {
    const store::View image = cache_.images().view(files_.config);
    CopyLayer layer(image);
    layer.set_owner(step.owner);
    layer.mode = step.mode;
    layer.excluded = IgnorePatterns({step.excluded.begin(), step.excluded.end()});
    const bool is_into = step.is_into_directory || layer.is_directory(step.destination);
    const auto place_of = [&](const std::string& name) {
      return is_into ? join_path(step.destination, name) : step.destination;
    };
    const CopySource& source = source_of(step.from);
    std::optional<ScratchDirectory> downloads;
    size_t files = step.texts.size();
    for (const std::string& pattern : step.sources) {
      if (is_url(pattern)) {
        if (!downloads) downloads.emplace(context_);
        const std::string name = base_name(pattern.substr(0, pattern.find_first_of("?#")));
        add_file(layer, step, download(step, pattern, downloads->path()), sha256_hex(pattern),
                 place_of(name.empty() ? "download" : name), step.unpacks.value_or(false));
        continue;
      }
      // With --parents, "/./" marks where the kept part of a path begins.
      const size_t mark = pattern.find("/./");
      const size_t dropped = mark == std::string::npos
                                 ? 0
                                 : split(normal_path("/" + pattern.substr(0, mark)), '/').size();
      for (const std::string& path : source.match(pattern)) {
        if (step.keeps_parents) {
          const std::vector<std::string_view> names = split(path, '/');
          layer.add_exactly(
              source, path,
              place_of(join(std::span(names).subspan(std::min(dropped, names.size())), "/")));
        } else if (source.find(path).value().is_directory()) {
          layer.add(source, path, step.destination);
        } else {
          ++files;
          add_file(layer, step, source, path, place_of(base_name(path)),
                   step.is_add && step.unpacks.value_or(true));
        }
      }
    }
    for (const auto& [name, text] : step.texts) layer.add_text(place_of(name), text);
    if (files > 1 && !is_into)
      throw Error("several files cannot become one", "end the destination with /");
    files_ = with(layer);
  }

  void add_file(CopyLayer& layer, const CopyStep& step, const CopySource& source,
                const std::string& path, const std::string& place, bool unpacks) {
    const store::Node node = source.find(path).value();
    const Fd file = unpacks && node.is_file() ? source.view.open_file(node) : Fd();
    if (!file || !may_be_archive(file.get())) return layer.add(source, path, place);
    const std::string key = "archive " + sha256_of_file(file.get());
    try {
      const BuiltFiles unpacked = cached(
          {key}, [&](Keys&) { return cache_.add_archive(source.view.open_file(node).get()); });
      layer.add(source_of(unpacked), "", step.destination);
    } catch (const Error& error) {
      if (error.code() != ENOEXEC) throw error.at(path);
      layer.add(source, path, place);
    }
  }

  // Returns a source that has the download under the hash of its URL. Only one with a checksum is
  // cached, since nothing else says that it is still the same.
  const CopySource& download(const CopyStep& step, const std::string& url,
                             const std::string& directory) {
    const std::string name = sha256_hex(url);
    const auto fetch = [&] {
      announce();
      const AsCaller as_caller(context_.caller);
      return open_at(AT_FDCWD, join_path(directory, name), O_RDWR | O_CREAT | O_TRUNC, 0600);
    };
    if (step.checksum.empty()) {
      result_.steps.back().tasks.push_back(tasks_.download(url, fetch().get()));
      return sources_.emplace_back(CopySource{{open_real_directory(directory), context_.caller}});
    }
    const std::string key = format("download {} {}", step.checksum, url);
    return source_of(cached({key}, [&](Keys&) {
      const Fd file = fetch();
      const std::string task = tasks_.download(url, file.get());
      check(lseek(file.get(), 0, SEEK_SET), "read a download");
      if (const std::string actual = "sha256:" + sha256_of_file(file.get());
          actual != step.checksum)
        throw Error(format("{} has the checksum {}", url, actual),
                    "correct --checksum, if you trust the new file");
      return cache_.add(BuiltFiles::empty(), task,
                        [&](TarWriter& tar) { tar.add_file(name, 0600, file.get()); });
    }));
  }

  // What the mounts show at first is a layer that the step runs on, and that its result lacks.
  void carry_out(const RunStep& step) {
    const store::View image = cache_.images().view(files_.config);
    CopyLayer shown(image);
    std::set<std::string> points;
    std::set<std::string> locked;
    for (const RunMount& mount : step.mounts) {
      if (!mount.target.empty()) points.insert(follow_links(mount.target, image));
      if (mount.type == "cache" && mount.is_locked) locked.insert(tasks_.volume_of(mount));
      if (is_among(mount.type, "bind cache")) show(shown, mount);
    }
    const StepKeys keys = tasks_.keys_of(step, files_.identity() + shown.digest());
    files_ = cached(keys.all(), [&](Keys& chosen) {
      std::vector<Fd> held;
      held.reserve(locked.size());
      for (const std::string& volume : locked) held.push_back(cache_.hold(volume));
      const std::string digest = with(shown).digest;
      if (digest.empty())
        throw Error("the image has no files, and so no program to run", "begin with another image");
      const store::Result result = tasks_.run(step, digest);
      const std::string& task = result.id;
      chosen = keys.for_result(result);
      return cache_.add(files_, task,
                        [&](TarWriter& tar) { tasks_.write_changes(tar, task, image, points); });
    });
  }

  void show(CopyLayer& layer, const RunMount& mount) {
    if (mount.type == "cache") layer.set_owner(Owner{mount.uid, mount.gid});
    if (mount.type == "cache") layer.add_empty_directory(mount.target, mount.mode);
    layer.forget_owner();
    if (mount.type == "cache" && mount.from.is_context()) return;
    const CopySource& source = source_of(mount.from);
    for (const std::string& path : source.match(mount.source)) {
      const store::Node node = source.find(path).value();
      if (node.is_directory() && mount.type == "bind")
        layer.add_empty_directory(mount.target, path.empty() ? 0755 : node.status.st_mode & 07777);
      layer.add(source, path, mount.target);
    }
  }

  void keep(const Value& settings) {
    Value tasks = Value::Array{};
    for (const BuildResult::Step& step : result_.steps) {
      for (const std::string& task : step.tasks) tasks.push(task);
    }
    Value config = BuiltFiles::empty().config;
    config.set("config", settings);
    config.set("rootfs", files_.config["rootfs"]);
    config.set("stockade", Object{{"tasks", std::move(tasks)}});
    const std::string text = to_json(config);
    const ImageStore& images = cache_.images();
    result_.image = {ImageStore::full_name(request_.name), sha256_hex(text)};
    if (images.digest_named(result_.image.name) != result_.image.digest)
      ImageDraft(context_, images, 0).keep(text, result_.image.name);
  }

  const Context& context_;
  const BuildRequest& request_;
  StepCache cache_;
  StepTasks tasks_;
  CopySource folder_;
  std::map<std::string, BuiltFiles> named_;
  std::vector<BuiltFiles> stages_;
  BuiltFiles files_;               // Of the present stage, so far.
  std::list<CopySource> sources_;  // Of the present step.
  std::string title_;
  BuildResult result_;
};

}  // namespace

Value BuildResult::steps_to_value() const {
  Value list = Value::Array{};
  for (const Step& step : steps)
    list.push(Object{{"place", step.place},
                     {"instruction", step.text},
                     {"cached", step.was_cached},
                     {"tasks", Value::list(step.tasks)}});
  return list;
}

std::string find_or_pull(const Context& context, const std::string& name, Pulling pulling,
                         const policies::NetworkPolicy& network) try {
  return ImageStore(context).find(name);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::kNotFound || pulling == Pulling::kNever) throw;
  const std::string host = name.substr(0, name.find('/'));
  const bool has_host =
      host != name && (host.find_first_of(".:") != std::string::npos || host == "localhost");
  if (has_host && pulling == Pulling::kIfGranted && !is_granted(host, network))
    throw Error(ErrorKind::kForbidden,
                format("there is no image {}, and pulling it needs your grant", name),
                format("stockade image pull {}, or --allow {}", name, host));
  context.notify({.text = "pulling " + name, .show = Notice::Show::kUnlessQuiet});
  // A file names only a registry's image, and never one of skopeo's other places.
  const AddedImage image = pull_image(context, {.source = "docker://" + name});
  ImageStore(context).keep_to_its_whole_name(image.digest, image.name);
  return image.digest;
}

BuildResult build_image(const Context& context, const BuildRequest& request) {
  const BuildInput input = read_input(context, request);
  return Builder(context, request, input).run(input.dockerfile);
}

BuildResult list_build_steps(const Context& context, const BuildRequest& request) {
  const ImageStore images(context);
  const auto settings_of = [&](const std::string& name) {
    try {
      return images.config(images.find(name))["config"];
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kNotFound) throw;
      return Value();
    }
  };
  BuildResult result;
  for (const BuildPlan::Stage& stage :
       BuildPlan::of(read_input(context, request).dockerfile,
                     {request.arguments, request.target, settings_of})
           .stages) {
    for (const BuildPlan::Step& step : stage.steps) result.steps.push_back({step.place, step.text});
  }
  return result;
}

}  // namespace stockade::engine
