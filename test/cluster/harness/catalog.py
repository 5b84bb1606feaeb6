"""The extension's objects and stored rows, in a form in which two installations can be compared."""

from .database import Database

_OBJECTS = """
    WITH member AS (
        SELECT classid, objid, type, identity, extconfig
        FROM pg_depend JOIN pg_extension e ON (refclassid, refobjid) = (e.tableoid, e.oid),
             pg_identify_object(classid, objid, 0)
        WHERE extname = 'pg_streams' AND deptype = 'e' AND identity !~ '\\[\\]$'),
    relation AS (
        SELECT identity, extconfig, c.* FROM member JOIN pg_class c
            ON (classid, objid) = (c.tableoid, c.oid)
            OR (classid, objid, relkind) = ('pg_type'::regclass, reltype, 'c')),
    acl (classid, objid, items) AS (
        SELECT tableoid, oid, proacl FROM pg_proc UNION ALL SELECT tableoid, oid, relacl FROM pg_class
        UNION ALL SELECT tableoid, oid, nspacl FROM pg_namespace
        UNION ALL SELECT tableoid, oid, fdwacl FROM pg_foreign_data_wrapper)
    SELECT identity, concat(type, ': ', obj_description(objid, classid::regclass::name)) FROM member
    UNION ALL SELECT identity, pg_get_functiondef(objid) FROM member WHERE type IN ('function', 'procedure')
    UNION ALL SELECT identity, pg_get_viewdef(objid) FROM member WHERE type = 'view'
    UNION ALL SELECT identity, concat_ws(' ', relreplident, relpersistence, reloptions, oid = ANY (extconfig))
        FROM relation
    UNION ALL SELECT identity, concat_ws(' ', 'column', rank() OVER (PARTITION BY attrelid ORDER BY attnum), attname,
                                         format_type(atttypid, atttypmod), attnotnull, attstorage,
                                         pg_get_expr(adbin, adrelid))
        FROM relation JOIN pg_attribute ON attrelid = relation.oid AND attnum > 0 AND NOT attisdropped
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    UNION ALL SELECT identity, conname || ' ' || pg_get_constraintdef(k.oid)
        FROM relation JOIN pg_constraint k ON conrelid = relation.oid
    UNION ALL SELECT identity, pg_get_indexdef(indexrelid) FROM relation JOIN pg_index ON indrelid = oid
    UNION ALL SELECT identity, concat_ws(' ', pg_get_triggerdef(t.oid), tgenabled)
        FROM relation JOIN pg_trigger t ON tgrelid = relation.oid AND NOT tgisinternal
    UNION ALL SELECT identity, 'granted ' || unnest(items)::text FROM member JOIN acl USING (classid, objid)
    UNION ALL SELECT identity, 'at first ' || unnest(initprivs)::text
        FROM member JOIN pg_init_privs ON (classoid, objoid) = (classid, objid)"""


def extension_objects(database: Database) -> set[tuple[str, str]]:
    """Each object's name with each thing that is true of it: definition, comment, privileges and so on."""
    return {(name, fact) for name, fact in database.rows(_OBJECTS)}


def catalog_columns(database: Database) -> dict[str, str]:
    """The select list of each table that a dump includes."""
    return dict((table, columns) for table, columns in database.rows("""
        SELECT attrelid::regclass::text, string_agg(quote_ident(attname), ', ' ORDER BY attnum)
        FROM pg_extension JOIN pg_attribute ON attrelid = ANY (extconfig)
        WHERE extname = 'pg_streams' AND attnum > 0 AND NOT attisdropped AND attname <> 'log_cnt' GROUP BY attrelid"""))


def catalog_rows(database: Database, columns: dict[str, str]) -> dict[str, list[str]]:
    return {table: database.column(f"SELECT ROW({names})::text FROM {table} ORDER BY 1")
            for table, names in columns.items()}
