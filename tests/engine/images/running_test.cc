// Tasks whose root is an image.

#include "base/text.h"
#include "tests/support/imaged.h"

namespace stockade::test {
namespace {

class Images : public Imaged {
 protected:
  void SetUp() override {
    Imaged::SetUp();
    images("stockade image import base.tar");
  }

  const Words as_root_ = {"--image", "base", "--user", "root"};
};
using RootImages = Images;

TEST_F(Images, TheRootIsACopyAndShowsNothingOfTheHost) {
  const std::string before = listing(state_ + "/images");
  EXPECT_TRUE(printed(
      run(as_root_,
          "echo two >/app/main; rm /etc/gone; cat /app/main; ls -d /usr /var 2>/dev/null; ls /etc"),
      "two\n/var\ngroup\nhostname\nhosts\npasswd\nresolv.conf\n"));
  EXPECT_TRUE(printed(run(as_root_, "cat /app/main /etc/gone"), "one\ngone\n"));
  EXPECT_EQ(listing(state_ + "/images"), before);
  EXPECT_TRUE(
      printed(run(as_root_, "touch /run/x && ! touch /run/stockade/x /dev/x 2>/dev/null"), ""));
  EXPECT_TRUE(contains(host("cat ../state/tasks/*/journal.jsonl"),
                       report({"image", "ls"})["images"].items().at(0)["digest"].text()));
}

TEST_F(Images, WhiteoutsAndManyLayersAreHonoured) {
  images(R"sh(
    mkdir -p layer/etc layer/app/old; touch layer/etc/.wh.gone layer/app/old/.wh..wh..opq layer/app/old/new
    layer base
    for n in $(seq 40); do mkdir layer; echo $n >layer/count; layer base; done
    stockade image import oci deep
  )sh");
  EXPECT_TRUE(printed(run({"--image", "deep"}, "ls -A /app/old; cat /count; test ! -e /etc/gone"),
                      "new\n40\n"));
}

TEST_F(Images, ItsEnvironmentUserDirectoryAndCommandAreHonoured) {
  images(R"sh(
    umoci config --image oci:base --config.user app --config.workingdir /app --config.env PATH=/bin \
      --config.env KIND=image --config.entrypoint cat --config.cmd main
    stockade image import oci set
  )sh");
  const std::string ask = "echo $(id -u) $HOME $PWD $PATH $KIND";
  EXPECT_TRUE(printed(run({"--image", "set"}, ask), "1234 /home/app /app /bin image\n"));
  EXPECT_TRUE(printed(
      run({"--image", "set", "--user", "root", "--env", "KIND=own", "--workspace", ".:/w"}, ask),
      "0 /root /w /bin own\n"));
  EXPECT_EQ(host("$S --image set"), "one\n");
  EXPECT_TRUE(refused(run({"--image", "set", "--user", "ghost"}, "true"), {"no user ghost"}));
}

TEST_F(Images, ItsLocaleIsKeptUnlessAnotherIsAskedFor) {
  images(R"sh(
    umoci config --image oci:base --tag set --config.env LANG=C.UTF-8 --config.env TERM=dumb
    stockade image import oci set)sh");
  environment_ = environment_ + Words{"LANG=de_DE.UTF-8", "LC_ALL=fr_FR.UTF-8", "TERM=vt100"};
  const std::string ask = "echo $LANG $LC_ALL $TERM; ls $TERMINFO/v";
  EXPECT_TRUE(printed(run({"--image", "set"}, ask), "C.UTF-8 vt100\nvt100\n"));
  EXPECT_TRUE(printed(stockade({"resume", "last"}), "C.UTF-8 vt100\nvt100\n"));
  EXPECT_TRUE(printed(run({"--image", "set", "--env", "LANG"}, "echo $LANG"), "de_DE.UTF-8\n"));
  EXPECT_TRUE(printed(stockade({"fork", "last"}), "de_DE.UTF-8\n"));
  EXPECT_TRUE(printed(run({"--image", "set", "--env", "LANG=C"}, "echo $LANG"), "C\n"));
}

TEST_F(Images, AUserThatItLacksGetsAName) {
  const std::string ask = "id -un; id -gn; cat /etc/passwd | busybox wc -l";
  EXPECT_TRUE(printed(run({"--image", "base"}, ask), "user\nuser\n3\n"));
  EXPECT_TRUE(printed(stockade({"fork", "last"}), "user\nuser\n3\n"));
  EXPECT_TRUE(printed(run({"--image", "base", "--user", "app"}, ask), "app\napp\n2\n"));
}

TEST_F(RootImages, OwnersAreKeptAndEnforced) {
  EXPECT_TRUE(printed(run({"--image", "base", "--user", "app"},
                          "stat -c %u /app /home/app; touch ~/mine; ! touch /app/x 2>/dev/null"),
                      "0\n1234\n"));
  const std::string id = detach(as_root_);
  EXPECT_TRUE(printed(stockade({"exec", "--user", "app", id, "--", "id", "-u"}), "1234\n"));
  stockade({"cancel", id});
}

TEST_F(RootImages, AUserHasTheGroupsThatItLists) {
  images(R"sh(
    mkdir -p layer/etc; printf 'root:x:0:\napp:x:1234:\nstaff:x:50:other,app\nwheel:x:10:apple\n' >layer/etc/group
    layer base; stockade image import oci grouped)sh");
  EXPECT_TRUE(printed(run({"--image", "grouped", "--user", "app"}, "id -G"), "1234 50\n"));
  EXPECT_TRUE(printed(run({"--image", "grouped", "--user", "app:app"}, "id -G"), "1234\n"));
  const std::string id = detach({"--image", "grouped", "--user", "root"});
  EXPECT_TRUE(printed(stockade({"exec", "--user", "app", id, "--", "id", "-G"}), "1234 50\n"));
  stockade({"cancel", id});
}

TEST_F(Images, AFolderOfItCanBeTheWorkspace) {
  const Outcome task =
      run({"--image", "base", "--workspace", "image:/app", "--check", "test $(cat main) = two"},
          "pwd; echo two >main; rm -r old");
  EXPECT_EQ(task.status(), "success") << task;
  EXPECT_EQ(task.out, "/app\n");
  EXPECT_TRUE(contains(stockade({"diff", "--patch", "last"}).out, "-one\n+two\n"));
  EXPECT_EQ(stockade({"apply", "last"}).code, 125);
  images("cd ../workspace; stockade image commit last fixed");
  EXPECT_TRUE(printed(run({"--image", "fixed"}, "ls /app; cat /app/main"), "main\ntwo\n"));
  EXPECT_TRUE(printed(run({"--image", "base", "--workspace", "image:/app"}, "cat main"), "one\n"));
  EXPECT_TRUE(
      refused(run({"--image", "base", "--workspace", "image:/none"}, "true"), {"no folder /none"}));
}

TEST_F(Images, ACheckSeesTheImageAsItWas) {
  const auto verdict = [&](const std::string& check) {
    return run(as_root_ + Words{"--check", check}, "echo forged >/app/main; touch made").status();
  };
  EXPECT_EQ(verdict("test $(cat /app/main) = forged"), "verify_failed");
  EXPECT_EQ(verdict("test $(cat /app/main) = one && cat made"), "success");
}

TEST_F(Images, CommitForkAndResumeKeepItsChanges) {
  write("of-the-host", "x");
  run(as_root_ + Words{"--name", "first"},
      "echo two >/app/main; rm /etc/gone; rm -r /app/old; mkdir /app/old; touch /app/old/new");
  const std::string look = "cat /app/main; ls /app/old; test ! -e /etc/gone";
  EXPECT_TRUE(printed(stockade({"fork", "first", "--", "sh", "-c", look}), "two\nnew\n"));
  EXPECT_TRUE(printed(stockade({"resume", "first", "--", "sh", "-c", look}), "two\nnew\n"));
  images("stockade image commit first next");
  EXPECT_TRUE(printed(run({"--image", "next", "--mode", "none"},
                          look + format("; test ! -e {}/of-the-host", workspace_)),
                      "two\nnew\n"));
  EXPECT_EQ(report({"image", "ls", "next"})["images"].items().at(0)["layers"].items().size(), 2U);
}

TEST_F(RootImages, AptInstallsFromALocalArchiveOnce) {
  write("../outside/hello/DEBIAN/control",
        "Package: hello\nVersion: 1\nArchitecture: all\nMaintainer: none "
        "<none@example.org>\nDescription: greets\n");
  write("../outside/hello/DEBIAN/postinst", "#!/bin/sh\nadduser --quiet --system greeter\n");
  write("../outside/hello/usr/bin/hello", "#!/bin/sh\necho hello\n");
  images(format(R"sh(
    chmod +x hello/DEBIAN/postinst hello/usr/bin/hello; mkdir archive
    dpkg-deb -b hello archive/hello.deb
    {{ cat hello/DEBIAN/control; echo Filename: ./hello.deb; stat -c 'Size: %s' archive/hello.deb
       echo SHA256: $(sha256sum <archive/hello.deb | cut -c-64); }} >archive/Packages
    stockade image import {} debian
  )sh",
                debian()));
  const Child archive(launch(
      {"python3", "-m", "http.server", "-b", "127.0.0.1", "-d", outside_ + "/archive", "8099"}));
  host("curl -fsS -o /dev/null --retry 8 --retry-all-errors 127.0.0.1:8099");
  const std::string install =
      "echo 'deb [trusted=yes] http://localhost:8099 ./' >/etc/apt/sources.list; "
      "apt-get -o Acquire::Retries=0 update && apt-get install -y hello";
  const Words flags = {"--image", "debian", "--user", "root"};
  EXPECT_NE(run(flags, install).code, 0);
  const Outcome installed = run(flags + Words{"--allow", "localhost:8099"}, install);
  ASSERT_EQ(installed.code, 0) << installed;
  images("cd ../workspace; stockade image commit last greeting");
  EXPECT_TRUE(printed(run({"--image", "greeting", "--user", "greeter"}, "hello; whoami"),
                      "hello\ngreeter\n"));
}

}  // namespace
}  // namespace stockade::test
