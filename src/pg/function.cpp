#include "pg/server.h"

#include "pg/function.h"

namespace streams::pg {
namespace {

HeapTuple form_tuple(TupleDesc shape, std::span<const Argument> columns) {
  const auto has_declared_type = [&](const Argument& column) {
    return column.type == TupleDescAttr(shape, static_cast<int>(&column - columns.data()))->atttypid;
  };
  if (std::ssize(columns) != shape->natts || !std::all_of(columns.begin(), columns.end(), has_declared_type)) {
    throw Failure(sqlstate::kInternal, "a pg_streams function's result does not match its declaration");
  }
  return call([&] {
    auto* values = static_cast<Datum*>(palloc(columns.size() * sizeof(Datum)));
    auto* nulls = static_cast<bool*>(palloc(columns.size()));
    for (std::size_t i = 0; i < columns.size(); ++i) {
      values[i] = columns[i].value;
      nulls[i] = columns[i].is_null;
    }
    return heap_form_tuple(shape, values, nulls);
  });
}

}  // namespace

Datum record_result(FunctionCallInfo fcinfo, std::initializer_list<Argument> columns) {
  TupleDesc shape = call([&] {
    TupleDesc declared = nullptr;
    if (get_call_result_type(fcinfo, nullptr, &declared) != TYPEFUNC_COMPOSITE) elog(ERROR, "expected a row type");
    return BlessTupleDesc(declared);
  });
  HeapTuple tuple = form_tuple(shape, {columns.begin(), columns.size()});
  return call([&] { return HeapTupleGetDatum(tuple); });
}

ResultSet::ResultSet(FunctionCallInfo fcinfo) : set_(reinterpret_cast<ReturnSetInfo*>(fcinfo->resultinfo)) {
  call([&] { InitMaterializedSRF(fcinfo, 0); });
}

void ResultSet::add(std::span<const Argument> columns) {
  HeapTuple tuple = form_tuple(set_->setDesc, columns);
  call([&] {
    tuplestore_puttuple(set_->setResult, tuple);
    heap_freetuple(tuple);
  });
}

}  // namespace streams::pg
