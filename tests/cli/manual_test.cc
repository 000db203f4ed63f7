// Every command that the manual shows.

#include <fcntl.h>

#include "base/os/fd.h"
#include "base/os/tree.h"
#include "base/path.h"
#include "tests/support/fixture.h"

namespace stockade::test {
namespace {

Words pages_with_examples() {
  Words pages = {"README.md"};
  const Fd docs(open(STOCKADE_SOURCES "/docs", O_PATH | O_CLOEXEC));  // The guest has none.
  for (const std::string& name : docs ? list_directory(docs.get()) : Words()) {
    const std::string text = read_file(docs.get(), name);
    if (contains(text, "```sh") || contains(text, "```console") || contains(text, "```python"))
      pages.push_back("docs/" + name);
  }
  return pages;
}

class RootManual : public Scratch, public testing::WithParamInterface<std::string> {};

TEST_P(RootManual, ItsExamplesWork) {
  const Outcome outcome =
      try_host(format("export PATH={0}:$PATH PYTHONPATH={1}/sdk PYTHONPYCACHEPREFIX={2}/bytecode\n"
                      "exec unshare --mount {1}/tests/support/reader.sh {3}",
                      world().programs, world().sources, world().scratch, GetParam()));
  EXPECT_EQ(outcome.code, 0) << outcome.all();
}

INSTANTIATE_TEST_SUITE_P(, RootManual, testing::ValuesIn(pages_with_examples()),
                         [](const auto& page) {
                           const std::string name = base_name(page.param);
                           return name.substr(0, name.find_first_of(".-"));
                         });

}  // namespace
}  // namespace stockade::test
