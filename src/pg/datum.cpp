#include "pg/server.h"

#include "pg/datum.h"

namespace streams::pg {

Argument::Argument(std::string_view text)
    : type(TEXTOID), value(call([&] {
        return PointerGetDatum(
            cstring_to_text_with_len(text.empty() ? "" : text.data(), static_cast<int>(text.size())));
      })) {}

void Argument::become_array(std::span<Datum> elements) {
  call([&] {
    std::int16_t length = 0;
    bool is_by_value = false;
    char alignment = 0;
    get_typlenbyvalalign(type, &length, &is_by_value, &alignment);
    value = PointerGetDatum(
        construct_array(elements.data(), static_cast<int>(elements.size()), type, length, is_by_value, alignment));
    type = get_array_type(type);
  });
}

std::string_view bytes_of(Datum datum) {
  const varlena* whole = call([&] { return PG_DETOAST_DATUM_PACKED(datum); });
  return {VARDATA_ANY(whole), VARSIZE_ANY_EXHDR(whole)};
}

void read_datum(Datum datum, Oid type, std::string& out) {
  out = type == TEXTOID || type == BYTEAOID ? bytes_of(datum) : text_of(datum, type);
}

void read_datum(Datum datum, Oid /*type*/, std::vector<std::string>& out) {
  Datum* items = nullptr;
  int count = 0;
  call(
      [&] { deconstruct_array(DatumGetArrayTypeP(datum), TEXTOID, -1, false, TYPALIGN_INT, &items, nullptr, &count); });
  for (const Datum item : std::span(items, count)) out.emplace_back(bytes_of(item));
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
