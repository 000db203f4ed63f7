#include "tests/support/imaged.h"

namespace stockade::test {

void Imaged::SetUp() {
  images(R"sh(
    mkdir -p root/bin root/etc root/app/old root/root root/home/app
    cp /bin/busybox root/bin
    for name in sh cat ls id env rm mkdir pwd stat touch sleep true wget; do ln -s busybox root/bin/$name; done
    printf 'root:x:0:0::/root:/bin/sh\napp:x:1234:1234::/home/app:/bin/sh\n' >root/etc/passwd
    printf 'root:x:0:\napp:x:1234:\n' >root/etc/group
    echo one >root/app/main; echo old >root/app/old/file; echo gone >root/etc/gone
    tar -C root --owner=0 --group=0 -cf base.tar bin etc root app
    tar -C root --owner=1234 --group=1234 -rf base.tar home/app
    umoci init --layout oci && umoci new --image oci:base
    umoci raw add-layer --image oci:base base.tar
  )sh");
}

}  // namespace stockade::test
