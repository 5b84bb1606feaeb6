#include "pg/server.h"

#include "pg/datum.h"

namespace streams::pg {

Argument::Argument(std::string_view text)
    : type(TEXTOID), value(call([&] {
        return PointerGetDatum(
            cstring_to_text_with_len(text.empty() ? "" : text.data(), static_cast<int>(text.size())));
      })) {}

std::string_view bytes_of(Datum datum) {
  const varlena* whole = call([&] { return PG_DETOAST_DATUM_PACKED(datum); });
  return {VARDATA_ANY(whole), VARSIZE_ANY_EXHDR(whole)};
}

void read_datum(Datum datum, Oid type, std::string& out) {
  out = type == TEXTOID || type == BYTEAOID ? bytes_of(datum) : text_of(datum, type);
}

const char* text_of(Datum datum, Oid type) {
  return call([&] {
    Oid function = InvalidOid;
    bool is_varlena = false;
    getTypeOutputInfo(type, &function, &is_varlena);
    return OidOutputFunctionCall(function, datum);
  });
}

}  // namespace streams::pg
