// Getting images in and out.

#include "base/text.h"
#include "tests/support/imaged.h"

namespace stockade::test {
namespace {

class ImageStore : public Imaged {
 protected:
  // It is refused with `cause`, and the store is as it was.
  void expect_refusal(const std::string& arguments, const std::string& cause) const {
    const std::string stored =
        "cd ../state; find images layers volumes tasks -mindepth 2 2>&1 | sort";
    const std::string before = host(stored);
    EXPECT_TRUE(refused(try_images("stockade image import " + arguments), {cause})) << arguments;
    EXPECT_EQ(host(stored), before) << arguments;
  }

  // bad.tar has a file, and then what `members` adds.
  void make_tar(const std::string& members) const {
    images(format(R"sh(python3 -c "
import io, tarfile as t
with t.open('bad.tar', 'w') as tar:
    def add(name, kind=t.REGTYPE, to='', mode=0o644):
        info = t.TarInfo(name)
        info.type, info.linkname, info.mode = kind, to, mode
        tar.addfile(info, io.BytesIO())
    add('first'); {}")sh",
                  members));
  }
};

TEST_F(ImageStore, TakesLayoutsDockerArchivesAndRootsAndSharesTheirLayers) {
  images(R"sh(
    skopeo copy -q oci:oci:base docker-archive:saved.tar:example.org/saved:1
    skopeo copy -q --dest-compress-format zstd oci:oci:base oci-archive:layout.tar:2
    stockade image import oci; stockade image import saved.tar; stockade image import layout.tar
    xz -0 <base.tar | stockade image import - piped
  )sh");
  const Value all = report({"image", "ls"})["images"];
  Words names;
  for (const Value& image : all.items()) names.push_back(image["name"].text());
  EXPECT_EQ(names, (Words{"example.org/saved:1", "layout:2", "oci:base", "piped:latest"}));
  for (const std::string& name : names)
    EXPECT_TRUE(printed(run({"--image", name}, "cat /app/main"), "one\n"));
  EXPECT_EQ(host("ls ../state/layers | grep -cE '^[0-9a-f]{64}$'"), "1\n");
}

TEST_F(ImageStore, ALayerMayComeTwiceAndLinkToNamesThatAreNotAscii) {
  images(R"sh(
    mkdir -p twice/app && echo again | tee twice/app/main >twice/app/é
    ln twice/app/é twice/app/ő && ln -s é twice/app/soft
    tar -C twice --format=pax --owner=0 --group=0 -cf twice.tar .
    umoci raw add-layer --image oci:base twice.tar
    mkdir -p layer/app && echo between >layer/app/main && layer base
    umoci raw add-layer --image oci:base twice.tar
    stockade image import oci
  )sh");
  EXPECT_TRUE(
      printed(run({"--image", "oci:base"}, "cd /app; cat main ő soft"), "again\nagain\nagain\n"));
}

TEST_F(ImageStore, OneOfSeveralIsChosenAndAShortNameIsFound) {
  images(R"sh(
    echo short >note; umoci insert --rootless --image oci:base --tag more note /note
    stockade image import oci more
    skopeo copy -q oci:oci:base docker-archive:saved.tar:plain:1; stockade image import saved.tar
  )sh");
  EXPECT_TRUE(printed(run({"--image", "more"}, "cat /note"), "short\n"));
  EXPECT_TRUE(printed(run({"--image", "plain:1"}, "test ! -e /note"), ""));
  expect_refusal("oci", "name one of");
  EXPECT_EQ(
      host(format("mkdir ../state/volumes/stockade-image-draft; {} gc -q; ls ../state/volumes",
                  world().stockade())),
      "");
}

TEST_F(ImageStore, AWrongDigestIsRefused) {
  images(R"sh(
    stockade image import base.tar good; rm base.tar
    mkdir layer; echo new >layer/new; layer base
    skopeo copy -q oci:oci:base docker-archive:saved.tar:saved:1
    cp -r oci broken; echo >>broken/blobs/sha256/"$(ls -S broken/blobs/sha256 | head -1)"
    mkdir saved; tar -C saved -xf saved.tar; chmod -R u+w saved
    sed -i 's/new$/bad/' "$(ls -Sr saved/*.tar | head -1)"; tar -C saved -cf edited.tar .
    head -c 100000 saved.tar >cut.tar
  )sh");
  expect_refusal("broken", "has the digest");
  expect_refusal("edited.tar", "layer 2 has the digest");
  expect_refusal("cut.tar", "cut.tar");
  images("stockade image import saved.tar");
}

TEST_F(ImageStore, WhatLeavesTheRootIsRefused) {
  images("stockade image import base.tar good; echo safe >canary");
  for (const std::string& members : {
           std::string("add('../../escaped')"),
           format("add('{}/escaped')", outside_),
           std::string("add('link', t.LNKTYPE, '../canary')"),
           format("add('link', t.LNKTYPE, '{}/canary')", outside_),
           std::string("add('.wh...')"),
       }) {
    make_tar(members);
    expect_refusal("bad.tar", "leaves the image's root");
  }
  make_tar(format("add('link', t.SYMTYPE, '{}'); add('link/escaped')", outside_));
  expect_refusal("bad.tar", "link/escaped");
  EXPECT_EQ(host("find .. -name escaped; stat -c %h ../outside/canary"), "1\n");

  make_tar("add('link', t.SYMTYPE, '/first'); add('su', mode=0o4755); add('sda', t.BLKTYPE)");
  images("stockade image import bad.tar");
  EXPECT_EQ(host("find ../state -type b; stat -c %a ../state/layers"), "700\n");
}

TEST_F(ImageStore, WhatIsTooLargeOrNoImageIsRefused) {
  images(R"sh(
    stockade image import base.tar good
    truncate -s 64M zeros; tar -czf bomb.tgz zeros; tar -cSf sparse.tar zeros; echo text >text
    umoci config --image oci:base --architecture s390x
  )sh");
  expect_refusal("bomb.tgz --max-size 32M", "more than 32MiB");
  expect_refusal("sparse.tar --max-size 32M", "more than 32MiB");
  expect_refusal("text", "no tar archive");
  expect_refusal("root", "no OCI layout");
  expect_refusal("oci", "s390x");
  expect_refusal("missing.tar", "missing.tar");
  expect_refusal("base.tar ../up", "is not a name");
  images("stockade image import bomb.tgz --max-size 65M");
}

TEST_F(ImageStore, RemovalSparesWhatIsInUse) {
  images(
      "stockade image import base.tar one; mkdir layer; touch layer/x; layer base; stockade image "
      "import oci two");
  const std::string id = detach({"--image", "two"});
  EXPECT_TRUE(contains(stockade({"image", "rm", "--force", "two"}).err, "a live task"));
  stockade({"cancel", id});
  EXPECT_EQ(stockade({"image", "rm", "two"}).code, 1);
  EXPECT_EQ(stockade({"image", "rm", "--force", "two"}).code, 0);
  EXPECT_TRUE(refused(run({"--image", "two"}, "true"), {"there is no image two"}));
  EXPECT_TRUE(printed(run({"--image", "one"}, "cat /app/main"), "one\n"));
  const std::string count = "ls ../state/layers | grep -cE '^[0-9a-f]{64}$'";
  EXPECT_EQ(host(count), "2\n");
  EXPECT_EQ(stockade({"rm", id}).code, 0);
  EXPECT_EQ(host(count), "1\n");
}

TEST_F(ImageStore, PullsFromARegistry) {
  write("../outside/registry.yml",
        format("version: 0.1\nlog: {{level: error, accesslog: {{disabled: true}}}}\n"
               "storage: {{filesystem: {{rootdirectory: {}/blobs}}}}\nhttp: {{addr: "
               "'127.0.0.1:5000'}}\n",
               outside_));
  const Child registry(launch({world().sources + "/.cache/programs/debian/usr/bin/docker-registry",
                               "serve", outside_ + "/registry.yml"}));
  images(R"sh(
    curl -fsS --retry 8 --retry-all-errors 127.0.0.1:5000/v2/
    skopeo copy -q --dest-tls-verify=false oci:oci:base docker://127.0.0.1:5000/team/base:1
    pinned=127.0.0.1:5000/team/base:moved@$(jq -r '.manifests[0].digest' oci/index.json)
    echo FROM $pinned >Dockerfile; if stockade image build . pulled; then exit 1; fi
    stockade image build --allow localhost:5000 . pulled; stockade image ls $pinned
    stockade image pull 127.0.0.1:5000/team/base:1
  )sh");
  EXPECT_TRUE(printed(run({"--image", "127.0.0.1:5000/team/base:1"}, "cat /app/main"), "one\n"));
  EXPECT_TRUE(refused(stockade({"image", "pull", "127.0.0.1:5000/team/none"}), {"could not pull"}));
}

TEST_F(ImageStore, PackIsReproducibleAndOthersAcceptIt) {
  write("../outside/harness/agent.toml", "name = 'echo'\ncommand = ['cat', '/harness/note']");
  write("../outside/harness/acceptance.toml", "[[checks]]\nmatches = 'packed'");
  write("../outside/harness/note", "packed");
  images(R"sh(
    stockade image import base.tar
    stockade pack harness --image base -o one.tar
    touch -d yesterday harness/note; chmod 600 harness/note
    stockade pack harness --image base -o two.tar; cmp one.tar two.tar
    stockade pack harness -o alone
    skopeo copy -q oci-archive:one.tar oci:copied:1
    umoci unpack --rootless --image copied:1 bundle; umoci unpack --rootless --image alone:latest bare
    stockade image import one.tar packed
  )sh");
  const std::string digest = images("stockade digest harness");
  EXPECT_EQ(images("bare/rootfs/opt/stockade/stockade digest bare/rootfs/opt/stockade/harness"),
            digest);
  EXPECT_TRUE(contains(images("skopeo inspect oci:alone"), std::string(trim(digest))));
  EXPECT_TRUE(printed(run({"--image", "packed"}, "cat /app/main /opt/stockade/harness/note"),
                      "one\npacked"));
  EXPECT_EQ(
      host(format(
          "../outside/bundle/rootfs/opt/stockade/{} ../outside/bundle/rootfs/opt/stockade/harness",
          join(run_line({}), " ").substr(world().programs.size() + 1))),
      "packed");
  EXPECT_NE(images("echo more >>harness/note; stockade pack harness -o three.tar"),
            images("echo more >>harness/note; stockade pack harness -o four.tar"));
}

}  // namespace
}  // namespace stockade::test
