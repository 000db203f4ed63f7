#include "engine/images/archive/pack.h"

#include <unistd.h>

#include <algorithm>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "base/digest.h"
#include "base/json.h"
#include "base/os/host_program.h"
#include "base/os/process.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/harnesses/approvals.h"
#include "engine/images/archive/tar_writer.h"
#include "engine/images/archive/unpacker.h"
#include "engine/images/image_store.h"
#include "engine/rootless_store.h"
#include "engine/run/image_choice.h"

namespace stockade::engine {
namespace {

constexpr const char* kRuntime = "opt/stockade";
constexpr const char* kHarness = "opt/stockade/harness";

// Collects the files of an OCI layout as open descriptors, and writes them out at the end.
class Layout {
 public:
  explicit Layout(const Context& context) : context_(context) {}

  Value add_document(const char* kind, const Value& document) {
    return add_blob(format("{}.v1+json", kind), sealed_file("blob", to_json(document)));
  }

  // Returns the layer's digest.
  std::string add_layer(const std::function<void(TarWriter&)>& fill) {
    Fd file = open_at(AT_FDCWD, context_.local_store().path(), O_TMPFILE | O_RDWR, 0600);
    TarWriter tar(file.get(), context_.is_privileged());
    fill(tar);
    tar.finish();
    layers_.push(add_blob("layer.v1.tar", std::move(file)));
    return layers_.items().back()["digest"].text().substr(7);
  }

  // Returns the manifest's digest.
  std::string finish(const Value& config) {
    Value manifest =
        add_document("manifest", Object{{"schemaVersion", 2},
                                        {"mediaType", "application/vnd.oci.image.manifest.v1+json"},
                                        {"config", add_document("config", config)},
                                        {"layers", layers_}});
    manifest.add("annotations", Object{{"org.opencontainers.image.ref.name", "latest"}});
    files_["index.json"] = sealed_file(
        "index", to_json(Object{{"schemaVersion", 2}, {"manifests", Value::Array{manifest}}}));
    files_["oci-layout"] = sealed_file("layout", R"({"imageLayoutVersion":"1.0.0"})");
    return manifest["digest"].text();
  }

  void write(const std::string& path) const {
    const AsCaller as_caller(context_.caller);
    if (path.ends_with(".tar")) {
      const Fd file = open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0644);
      TarWriter tar(file.get(), context_.is_privileged());
      for (const auto& [name, source] : files_) tar.add_file(name, 0644, source.get());
      return tar.finish();
    }
    if (status_at(AT_FDCWD, path) && !is_empty_directory(open_at(AT_FDCWD, path, O_PATH).get()))
      throw Error(path + " exists", "name a new directory, or a file that ends in .tar");
    make_directories(path + "/blobs/sha256", 0755);
    for (const auto& [name, source] : files_)
      copy_bytes(source.get(),
                 open_at(AT_FDCWD, join_path(path, name), O_WRONLY | O_CREAT | O_EXCL, 0644).get());
  }

 private:
  Value add_blob(const std::string& kind, Fd file) {
    check(lseek(file.get(), 0, SEEK_SET), "rewind");
    const std::string digest = sha256_of_file(file.get());
    const off_t size = status_of(file.get()).st_size;
    files_["blobs/sha256/" + digest] = std::move(file);
    return Object{{"mediaType", "application/vnd.oci.image." + kind},
                  {"digest", "sha256:" + digest},
                  {"size", size}};
  }

  const Context& context_;
  std::map<std::string, Fd> files_;
  Value layers_ = Value::Array{};
};

// Only the gateway needs shared libraries. They are left out if there is an image beneath, whose
// own libraries they would replace.
void add_runtime(TarWriter& tar, bool with_libraries) {
  for (const char* name : {"stockade", "stockade-agent", "stockade-gateway", "stockade-supervisor"})
    tar.add_file(join_path(kRuntime, name), 0755,
                 open_at(AT_FDCWD, sibling_program(name), O_RDONLY).get());
  if (!with_libraries) return;
  const std::string listing =
      HostProgram{
          {sibling_program("stockade-gateway")}, {"LD_TRACE_LOADED_OBJECTS=1"}, "/", geteuid()}
          .run()
          .output;
  for (const std::string_view line : split(listing, '\n')) {
    const size_t start = line.find('/');
    if (start == std::string_view::npos) continue;
    const std::string path(line.substr(start, line.rfind(" (") - start));
    tar.add_file(path.substr(1), 0755, open_at(AT_FDCWD, path, O_RDONLY).get());
  }
}

}  // namespace

Value PackResult::to_value() const {
  return Object{{"digest", digest}, {"harness", harness_digest}};
}

PackResult pack_harness(const Context& context, const PackRequest& request) {
  const policies::Harness harness = read_harness(request.harness, context.caller);
  const std::string base = request.image.value_or(harness.policy.files.image);
  const Context holder = store_of_image(context, base == "none" ? "" : base);
  const ImageStore image_store(holder);
  Layout layout(holder);
  std::vector<std::string> layers;
  Value environment = Value::Array{};
  if (!base.empty() && base != "none") {
    const Fd held = image_store.hold();
    const Value config = image_store.config(image_store.find(base));
    environment = Value::list(texts_in(config, "Env"));
    std::vector<std::string> ids = image_store.layer_ids(config);
    std::ranges::reverse(ids);
    for (const std::string& layer : ids)
      layers.push_back(layout.add_layer([&](TarWriter& tar) {
        std::vector<Fd> own;
        own.push_back(duplicate(image_store.open({layer}).fd()));
        tar.add_layer(store::View(std::move(own), {}, store::Marks::kUser, {}, *holder.broker), "");
      }));
  }
  layers.push_back(layout.add_layer([&](TarWriter& tar) { add_runtime(tar, layers.empty()); }));
  layers.push_back(layout.add_layer([&](TarWriter& tar) {
    for (const auto& [path, file] : harness.folder.files)
      tar.add_file(join_path(kHarness, path), file.is_executable ? 0755 : 0644,
                   sealed_file("file", file.bytes).get());
  }));

  // In the container the image is the system already, so the task needs no image of its own.
  const Value settings = Object{
      {"Entrypoint", Value::Array{format("/{}/stockade", kRuntime), "run", format("/{}", kHarness),
                                  "--image", "none", "--workspace", "/workspace"}},
      {"Env", environment},
      {"WorkingDir", "/workspace"},
      {"Labels", Object{{"stockade.harness", harness.agent["name"]},
                        {"stockade.digest", harness.digest},
                        {"stockade.version", STOCKADE_VERSION}}}};
  const std::string digest = layout.finish(ImageStore::with_layers(
      Object{{"architecture", kArchitecture},
             {"os", "linux"},
             {"config", settings},
             {"rootfs", Object{{"type", "layers"}, {"diff_ids", Value::Array{}}}}},
      layers));
  layout.write(context.caller.expand(request.output));
  return {digest, harness.digest};
}

}  // namespace stockade::engine
