#include "pg/server.h"

#include "values/text.h"

#include "values/contents.h"
#include "values/references.h"

extern "C" {
#include "tsearch/ts_type.h"
}

namespace streams::values {
namespace {

void append_lexeme(StringInfo out, const QueryOperand& operand, const char* lexemes) {
  appendStringInfoChar(out, '\'');
  for (const char letter : std::string_view(lexemes + operand.distance, operand.length)) {
    if (letter == '\'' || letter == '\\') appendStringInfoChar(out, letter);
    appendStringInfoChar(out, letter);
  }
  appendStringInfoChar(out, '\'');
  if (operand.prefix || operand.weight != 0) appendStringInfoString(out, operand.prefix ? ":*" : ":");
  for (unsigned bit = 4; bit-- > 0;) {
    if ((operand.weight & (1U << bit)) != 0) appendStringInfoChar(out, "DCBA"[bit]);
  }
}

// Operators group to the left, so one on the right needs parentheses even if it binds as tightly as its parent.
void append_query(StringInfo out, const QueryItem* item, const char* lexemes, int least_priority) {
  check_stack_depth();
  if (item->type == QI_VAL) return append_lexeme(out, item->qoperand, lexemes);
  const QueryOperator& operation = item->qoperator;
  const int priority = OP_PRIORITY(operation.oper);
  if (priority < least_priority) appendStringInfoString(out, "( ");
  if (operation.oper == OP_NOT) {
    appendStringInfoChar(out, '!');
  } else {
    append_query(out, item + operation.left, lexemes, priority);
    const char* phrase = operation.distance == 1 ? "<->" : psprintf("<%d>", operation.distance);
    appendStringInfo(out, " %s ", operation.oper == OP_PHRASE ? phrase : operation.oper == OP_AND ? "&" : "|");
  }
  append_query(out, item + 1, lexemes, operation.oper == OP_NOT ? priority : priority + 1);
  if (priority < least_priority) appendStringInfoString(out, " )");
}

char* write_query(Datum value) {
  auto* query = reinterpret_cast<TSQuery>(PG_DETOAST_DATUM(value));
  StringInfo out = makeStringInfo();
  if (query->size > 0) append_query(out, GETQUERY(query), GETOPERAND(query), 0);
  return out->data;
}

Datum write_element(FunctionCallInfo fcinfo) {
  const Oid type = static_cast<const ArrayMetaState*>(fcinfo->flinfo->fn_extra)->element_type;
  return CStringGetDatum(write_text(PG_GETARG_DATUM(0), type));
}

Datum read_element(FunctionCallInfo fcinfo) {
  return read_text(PG_GETARG_CSTRING(0), PG_GETARG_OID(1), PG_GETARG_INT32(2));
}

// array_in or array_out, with its cache filled so that it calls `for_element` for each element.
FmgrInfo array_function(Oid function, Oid element_type, PGFunction for_element) {
  auto* cache = static_cast<ArrayMetaState*>(palloc0(sizeof(ArrayMetaState)));
  get_type_io_data(element_type, IOFunc_input, &cache->typlen, &cache->typbyval, &cache->typalign, &cache->typdelim,
                   &cache->typioparam, &cache->typiofunc);
  cache->element_type = cache->typioparam = element_type;
  cache->proc.fn_addr = for_element;
  cache->proc.fn_strict = true;
  cache->proc.fn_extra = cache;
  FmgrInfo info;
  fmgr_info(function, &info);
  info.fn_extra = cache;
  return info;
}

// A record with a text for each attribute of the composite, which the server quotes and splits in the same way.
TupleDesc shape_of_texts(const Attributes& row) {
  int count = 0;
  for (int i = 0; i < row.shape->natts; ++i) count += row.is_dropped(i) ? 0 : 1;
  TupleDesc shape = CreateTemplateTupleDesc(count);
  for (int i = 1; i <= count; ++i) TupleDescInitEntry(shape, static_cast<AttrNumber>(i), "text", TEXTOID, -1, 0);
  return BlessTupleDesc(shape);
}

char* write_composite(Datum value) {
  const Attributes row(value);
  const Attributes texts(shape_of_texts(row));
  for (int i = 0, place = 0; i < row.shape->natts; ++i) {
    if (row.is_dropped(i)) continue;
    if (!row.nulls[i]) texts.values[place] = CStringGetTextDatum(write_text(row.values[i], row.type(i)));
    texts.nulls[place++] = row.nulls[i];
  }
  return OidOutputFunctionCall(F_RECORD_OUT, texts.composite());
}

Datum read_composite(char* literal, Oid type) {
  const Attributes row(lookup_rowtype_tupdesc_copy(type, -1));
  const Attributes texts(OidInputFunctionCall(F_RECORD_IN, literal, RECORDOID, shape_of_texts(row)->tdtypmod));
  for (int i = 0, place = 0; i < row.shape->natts; ++i) {
    if (row.is_dropped(i)) continue;
    if (!texts.nulls[place]) {
      row.values[i] =
          read_text(TextDatumGetCString(texts.values[place]), row.type(i), TupleDescAttr(row.shape, i)->atttypmod);
    }
    row.nulls[i] = texts.nulls[place++];
  }
  return row.composite();
}

}  // namespace

char* write_text(Datum value, Oid type, FmgrInfo* output) {
  if ((contents_of(type) & (kReference | kLossyText)) != 0) {
    type = getBaseType(type);
    // An xml is stored as a text is.
    if (type == XMLOID) return TextDatumGetCString(value);
    if (type == TSQUERYOID) return write_query(value);
    if (is_reference(type)) return write_reference(DatumGetObjectId(value), type);
    if (get_typtype(type) == TYPTYPE_COMPOSITE) return write_composite(value);
    if (const Oid element_type = get_element_type(type); OidIsValid(element_type)) {
      FmgrInfo function = array_function(F_ARRAY_OUT, element_type, write_element);
      return OutputFunctionCall(&function, value);
    }
  }
  if (output != nullptr) return OutputFunctionCall(output, value);
  Oid function = InvalidOid;
  bool is_varlena = false;
  getTypeOutputInfo(type, &function, &is_varlena);
  return OidOutputFunctionCall(function, value);
}

Datum read_text(char* text, Oid type, std::int32_t modifier, FmgrInfo* input) {
  if ((contents_of(type) & (kReference | kDomain)) != 0) {
    type = getBaseTypeAndTypmod(type, &modifier);
    if (is_reference(type)) return ObjectIdGetDatum(read_reference(text, type));
    if (get_typtype(type) == TYPTYPE_COMPOSITE) return read_composite(text, type);
    if (const Oid element_type = get_element_type(type); OidIsValid(element_type)) {
      FmgrInfo function = array_function(F_ARRAY_IN, element_type, read_element);
      return InputFunctionCall(&function, text, element_type, modifier);
    }
  }
  Oid function = InvalidOid;
  Oid argument = InvalidOid;
  getTypeInputInfo(type, &function, &argument);
  return input != nullptr ? InputFunctionCall(input, text, argument, modifier)
                          : OidInputFunctionCall(function, text, argument, modifier);
}

}  // namespace streams::values
