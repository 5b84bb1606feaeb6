// The primitives of the batch format: little-endian numbers, varints and counted strings.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "base/failure.h"

namespace streams::format {

static_assert(std::endian::native == std::endian::little, "numbers are copied to the wire as they lie in memory");

inline constexpr std::size_t kMaxVarintBytes = 5;

template <typename Number>
char* put_fixed(char* out, Number number) {
  std::memcpy(out, &number, sizeof number);
  return out + sizeof number;
}

inline char* put_varint(char* out, std::uint32_t number) {
  for (; number >= 0x80; number >>= 7U) *out++ = static_cast<char>(number | 0x80U);
  *out++ = static_cast<char>(number);
  return out;
}

inline char* put_bytes(char* out, std::string_view bytes) {
  if (!bytes.empty()) std::memcpy(out, bytes.data(), bytes.size());
  return out + bytes.size();
}

template <typename Number>
void append_fixed(std::string& out, Number number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

inline void append_varint(std::string& out, std::size_t number) {
  char bytes[kMaxVarintBytes];  // NOLINT(modernize-avoid-c-arrays)
  out.append(bytes, put_varint(bytes, static_cast<std::uint32_t>(number)));
}

inline void append_counted(std::string& out, std::string_view bytes) {
  append_varint(out, bytes.size());
  out += bytes;
}

// Reads untrusted bytes. Whatever runs past their end is a damaged batch.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }

  std::string_view bytes(std::size_t count) {
    if (count > rest_.size()) throw damaged_batch("a field runs past its end");
    const std::string_view taken(rest_.data(), count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <typename Number>
  Number fixed() {
    Number number;
    std::memcpy(&number, bytes(sizeof number).data(), sizeof number);
    return number;
  }

  std::uint32_t varint() {
    std::uint32_t number = 0;
    for (unsigned shift = 0; shift < 32; shift += 7) {
      const std::uint32_t byte = fixed<std::uint8_t>();
      number |= (byte & 0x7FU) << shift;
      if (byte < 0x80) return number;
    }
    throw damaged_batch("a number is too long");
  }

  std::string_view counted() { return bytes(varint()); }

 private:
  std::string_view rest_;
};

}  // namespace streams::format
