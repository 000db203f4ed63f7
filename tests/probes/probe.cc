// A tiny program for the tests to run, inside a task or outside.
//
//   probe syscall NUMBER ARG...  makes the call, and prints "ok" or the errno's name. An ARG that
//                                is no number is passed as a string.
//   probe syscall32 NUMBER       the same, through the 32-bit entry.
//   probe allocate MIB           touches that much memory.
//   probe reserve GIB            maps that much, and touches none.
//   probe fork COUNT             prints how many children it could start.
//   probe connect PORT           prints what a server on the loopback says, or the errno's name.

#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>

namespace {

int report(long result) {
  std::puts(result < 0 ? strerrorname_np(errno) : "ok");
  return result < 0 ? 1 : 0;
}

long argument(const char* word) {
  char* end = nullptr;
  const long number = std::strtol(word, &end, 0);
  return *end == '\0' ? number : reinterpret_cast<long>(word);
}

int make_call(std::span<char*> words) {
  std::array<long, 7> a{};
  for (size_t i = 0; i < words.size(); ++i) a.at(i) = argument(words[i]);
  const pid_t self = getpid();
  const long result = syscall(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
  return getpid() == self ? report(result) : 0;
}

int make_32_bit_call(long number) {
#ifdef __x86_64__
  asm volatile("int $0x80" : "+a"(number) : : "memory");
  errno = -static_cast<int>(number);
  return report(static_cast<int>(number));
#else
  return static_cast<int>(number) | 2;
#endif
}

int map(size_t size, bool touch) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return report(-1);
  if (touch) std::memset(memory, 1, size);
  return report(0);
}

int start_children(long count) {
  long started = 0;
  for (; started < count; ++started) {
    const pid_t pid = fork();
    if (pid < 0) break;
    if (pid == 0) _exit(static_cast<int>(sleep(99)));
  }
  std::printf("%ld\n", started);
  return started == count ? 0 : 1;
}

int listen_to(long port) {
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  if (connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0)
    return report(-1);
  std::array<char, 256> text;
  const ssize_t size = read(fd, text.data(), text.size());
  if (size < 0) return report(-1);
  std::fwrite(text.data(), 1, size, stdout);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const std::string_view action = argv[1];
  const long number = argument(argv[2]);
  if (action == "syscall") return make_call(std::span(argv + 2, argc - 2));
  if (action == "syscall32") return make_32_bit_call(number);
  if (action == "allocate") return map(number << 20, true);
  if (action == "reserve") return map(number << 30, false);
  if (action == "fork") return start_children(number);
  if (action == "connect") return listen_to(number);
  return 2;
}
