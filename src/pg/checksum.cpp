#include "pg/server.h"

#include "base/checksum.h"

namespace streams {

std::uint32_t crc32c(std::string_view bytes) {
  pg_crc32c crc = 0;
  INIT_CRC32C(crc);
  COMP_CRC32C(crc, bytes.data(), bytes.size());
  FIN_CRC32C(crc);
  return crc;
}

}  // namespace streams
