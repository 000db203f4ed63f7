// The quick form of fuzzing, with no guidance. It prints how many inputs each parser accepted.
// Usage: seeded-fuzz SEEDS ROUNDS

#include <fcntl.h>

#include <algorithm>
#include <iostream>
#include <random>

#include "base/os/fd.h"
#include "base/os/tree.h"
#include "tests/fuzz/targets.h"

namespace stockade::test {
namespace {

std::string mutated(std::string bytes, const std::string& other, std::mt19937& random) {
  for (size_t changes = random() % 4; changes > 0 && !bytes.empty(); --changes) {
    const size_t at = random() % bytes.size();
    const std::array<std::string, 3> choices = {"", std::string(1, static_cast<char>(random())),
                                                other.substr(random() % other.size(), 16)};
    const std::string& added = choices.at(random() % choices.size());
    bytes.replace(at, random() % 2 == 0 ? added.size() : random() % 8, added);
  }
  return bytes;
}

void fuzz(const std::string& directory, int rounds) {
  const Fd all = open_at(AT_FDCWD, directory, O_RDONLY);
  for (const std::string& target : list_directory(all.get())) {
    const Fd own = open_at(all.get(), target, O_RDONLY);
    std::vector<std::string> seeds;
    for (const std::string& name : list_directory(own.get()))
      seeds.push_back(read_file(own.get(), name));
    std::ranges::sort(seeds);
    std::cout << target << ' ' << std::flush;
    std::mt19937 random(1);
    int accepted = 0;
    for (int round = 0; round < rounds; ++round) {
      const std::string& other = seeds[random() % seeds.size()];
      accepted += feed(target, mutated(seeds[round % seeds.size()], other, random));
    }
    std::cout << accepted << '\n';
  }
}

}  // namespace
}  // namespace stockade::test

int main(int argc, char** argv) {
  try {
    if (argc == 3) stockade::test::fuzz(argv[1], std::stoi(argv[2]));
    return argc == 3 ? 0 : 2;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
