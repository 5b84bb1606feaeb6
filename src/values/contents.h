// What a type holds, however deep in domains, arrays, composites and ranges. For use inside pg::call.
#pragma once

#include "pg/server.h"

namespace streams::values {

enum Content : std::uint8_t {
  kDomain = 1U << 0U,
  // A regclass or another such type.
  kReference = 1U << 1U,
  // An xml or a tsquery, whose output function leaves something out.
  kLossyText = 1U << 2U,
  kMoney = 1U << 3U,
  kInterval = 1U << 4U,
  // A composite type. It can gain attributes of any kind with no invalidation of the tables that use it.
  kComposite = 1U << 5U,
};

// A set of Content.
unsigned contents_of(Oid type);

// Visits the value and each value in it that is not NULL, if its type has any of the wanted contents. A range is
// visited whole.
void for_each_part(Datum value, Oid type, unsigned wanted, const std::function<void(Datum, Oid)>& visit);

// A composite value's attributes, in the current memory context.
struct Attributes {
  explicit Attributes(TupleDesc its_shape);
  explicit Attributes(Datum composite);

  Oid type(int i) const { return TupleDescAttr(shape, i)->atttypid; }
  bool is_dropped(int i) const { return TupleDescAttr(shape, i)->attisdropped; }
  // A copy, which unlike a tuple's body can be freed.
  Datum composite() const { return heap_copy_tuple_as_datum(heap_form_tuple(shape, values, nulls), shape); }

  TupleDesc shape;
  Datum* values;
  bool* nulls;
};

}  // namespace streams::values
