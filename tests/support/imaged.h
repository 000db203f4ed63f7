#pragma once

#include "tests/support/fixture.h"
#include "tests/support/world.h"

namespace stockade::test {

// A scratch directory with base.tar, a root of BusyBox that has the user app (1234), and the OCI
// layout oci:base of it. Scripts have `stockade`, and the means to make more.
class Imaged : public Scratch {
 protected:
  void SetUp() override;

  // Runs a script in the directory of images. `layer TAG` adds the directory "layer" to oci:TAG.
  // `import_with PROGRAM...` makes the image base, with those programs of the host's.
  std::string images(const std::string& script) const { return host(kPrelude + script); }
  Outcome try_images(const std::string& script) const { return try_host(kPrelude + script); }
  static std::string debian() { return world().sources + "/.cache/programs/root.tar"; }

 private:
  static constexpr const char* kPrelude = R"sh(
    stockade() { ${S%% *} "$@"; }
    layer() {
      tar -C layer --owner=0 --group=0 -cf layer.tar . && rm -rf layer
      umoci raw add-layer --image "oci:$1" layer.tar
    }
    import_with() {
      for program in "$@"; do
        path=$(command -v $program); cp $path root/bin
        for library in $(ldd $path | grep -o '/[^ ]*'); do mkdir -p root${library%/*}; cp -n $library root$library; done
      done
      tar -C root --owner=0 --group=0 -cf tools.tar .; stockade image import tools.tar base
    }
    cd ../outside
  )sh";
};

}  // namespace stockade::test
