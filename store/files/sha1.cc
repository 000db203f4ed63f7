#include "store/files/sha1.h"

#include <endian.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace stockade::store {
namespace {

constexpr size_t kSha1Block = 64;
using Sha1State = std::array<uint32_t, 5>;

void add_sha1_block(Sha1State& state, const char* block) {
  std::array<uint32_t, 16> schedule;
  uint32_t* const words = schedule.data();
  std::memcpy(words, block, kSha1Block);
  for (uint32_t& word : schedule) word = be32toh(word);
  auto [a, b, c, d, e] = state;
#pragma GCC unroll 80
  for (size_t round = 0; round < 80; ++round) {
    uint32_t& word = words[round % 16];
    if (round >= 16) {
      word ^= words[(round + 13) % 16] ^ words[(round + 8) % 16] ^ words[(round + 2) % 16];
      word = word << 1 | word >> 31;
    }
    const uint32_t mixed = round < 20   ? ((b & c) | (~b & d)) + 0x5a827999
                           : round < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                           : round < 60 ? ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc
                                        : (b ^ c ^ d) + 0xca62c1d6;
    const uint32_t next = std::rotl(a, 5) + mixed + e + word;
    e = d;
    d = c;
    c = std::rotl(b, 30);
    b = a;
    a = next;
  }
  state = {state[0] + a, state[1] + b, state[2] + c, state[3] + d, state[4] + e};
}

}  // namespace

std::string sha1(std::string_view bytes) {
  Sha1State state = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0};
  const size_t whole = bytes.size() - bytes.size() % kSha1Block;
  const uint64_t bits = htobe64(bytes.size() * 8);
  std::string tail = std::string(bytes.substr(whole)) + '\x80';
  while ((tail.size() + sizeof bits) % kSha1Block != 0) tail += '\0';
  tail.append(reinterpret_cast<const char*>(&bits), sizeof bits);
  for (const std::string_view part : {bytes.substr(0, whole), std::string_view(tail)}) {
    for (size_t at = 0; at < part.size(); at += kSha1Block) add_sha1_block(state, &part[at]);
  }
  for (uint32_t& word : state) word = htobe32(word);
  return {reinterpret_cast<const char*>(state.data()), sizeof state};
}

}  // namespace stockade::store
