#pragma once

#include "pg/guard.h"

namespace streams::pg {

// Receive functions convert text from the client's encoding, so it must be the source's while they run.
class ClientEncodingScope {
 public:
  explicit ClientEncodingScope(int encoding) {
    if (encoding == outer_ || SetClientEncoding(encoding) == 0) return;
    call([&] { PrepareClientEncoding(encoding); });
    SetClientEncoding(encoding);
  }
  ClientEncodingScope(const ClientEncodingScope&) = delete;
  ClientEncodingScope& operator=(const ClientEncodingScope&) = delete;
  ~ClientEncodingScope() {
    if (pg_get_client_encoding() != outer_) SetClientEncoding(outer_);
  }

 private:
  int outer_ = pg_get_client_encoding();
};

}  // namespace streams::pg
