-- An object's *access*: its owner and grants, and for a schema or the database also default privileges and settings.
--
-- A dump's GRANTs assume that an object starts with the built-in privileges, which default privileges and existing
-- schemas make untrue. So each end describes an object's access as JSON, and access_steps.sql derives the statements
-- that turn one description into the other. The copy runs them, and a comparison gives them as advice.
--
-- A description holds names, never OIDs. The owner is null in its grants, so that they also suit another owner.

-- `keyword` is what GRANT and ALTER ... OWNER call the object. `acl_kind` is for acldefault; NULL if it takes no
-- grants.
CREATE VIEW streams_catalog.owned_object (class, object, keyword, owner, acl, acl_kind) AS
SELECT 'pg_catalog.pg_class'::regclass::oid, oid, CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, relowner,
       relacl, CASE relkind WHEN 'S' THEN 's' ELSE 'r' END
FROM pg_catalog.pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
UNION ALL
SELECT 'pg_catalog.pg_type'::regclass::oid, oid, 'TYPE', typowner, typacl, 'T' FROM pg_catalog.pg_type t
WHERE typtype <> 'm' AND NOT (typelem <> 0 AND typsubscript = 'pg_catalog.array_subscript_handler'::regproc)
  AND (typrelid = 0 OR (SELECT relkind FROM pg_catalog.pg_class c WHERE c.oid = typrelid) = 'c')
UNION ALL
SELECT 'pg_catalog.pg_proc'::regclass::oid, oid, 'ROUTINE', proowner, proacl, 'f' FROM pg_catalog.pg_proc
UNION ALL
SELECT 'pg_catalog.pg_namespace'::regclass::oid, oid, 'SCHEMA', nspowner, nspacl, 'n' FROM pg_catalog.pg_namespace
UNION ALL
SELECT 'pg_catalog.pg_database'::regclass::oid, oid, 'DATABASE', datdba, datacl, 'd' FROM pg_catalog.pg_database
UNION ALL
SELECT 'pg_catalog.pg_language'::regclass::oid, oid, 'LANGUAGE', lanowner, lanacl, 'l' FROM pg_catalog.pg_language
UNION ALL
SELECT 'pg_catalog.pg_largeobject'::regclass::oid, oid, 'LARGE OBJECT', lomowner, lomacl, 'L'
FROM pg_catalog.pg_largeobject_metadata
UNION ALL
SELECT 'pg_catalog.pg_foreign_data_wrapper'::regclass::oid, oid, 'FOREIGN DATA WRAPPER', fdwowner, fdwacl, 'F'
FROM pg_catalog.pg_foreign_data_wrapper
UNION ALL
SELECT 'pg_catalog.pg_collation'::regclass::oid, oid, 'COLLATION', collowner, NULL, NULL FROM pg_catalog.pg_collation
UNION ALL
SELECT 'pg_catalog.pg_conversion'::regclass::oid, oid, 'CONVERSION', conowner, NULL, NULL FROM pg_catalog.pg_conversion
UNION ALL
SELECT 'pg_catalog.pg_operator'::regclass::oid, oid, 'OPERATOR', oprowner, NULL, NULL FROM pg_catalog.pg_operator
UNION ALL
SELECT 'pg_catalog.pg_opclass'::regclass::oid, oid, 'OPERATOR CLASS', opcowner, NULL, NULL FROM pg_catalog.pg_opclass
UNION ALL
SELECT 'pg_catalog.pg_opfamily'::regclass::oid, oid, 'OPERATOR FAMILY', opfowner, NULL, NULL FROM pg_catalog.pg_opfamily
UNION ALL
SELECT 'pg_catalog.pg_statistic_ext'::regclass::oid, oid, 'STATISTICS', stxowner, NULL, NULL
FROM pg_catalog.pg_statistic_ext
UNION ALL
SELECT 'pg_catalog.pg_ts_config'::regclass::oid, oid, 'TEXT SEARCH CONFIGURATION', cfgowner, NULL, NULL
FROM pg_catalog.pg_ts_config
UNION ALL
SELECT 'pg_catalog.pg_ts_dict'::regclass::oid, oid, 'TEXT SEARCH DICTIONARY', dictowner, NULL, NULL
FROM pg_catalog.pg_ts_dict
UNION ALL
SELECT 'pg_catalog.pg_event_trigger'::regclass::oid, oid, 'EVENT TRIGGER', evtowner, NULL, NULL
FROM pg_catalog.pg_event_trigger;

CREATE FUNCTION streams_catalog.own_database() RETURNS oid STABLE LANGUAGE sql AS $$
    SELECT oid FROM pg_database WHERE datname = current_database()
$$;

-- The extension that an object is a member of; NULL if none.
CREATE FUNCTION streams_catalog.extension_of(class oid, object oid) RETURNS oid STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT refobjid FROM pg_depend WHERE (classid, objid, deptype) = (class, object, 'e'));
END
$$;

CREATE FUNCTION streams_catalog.own_extension() RETURNS oid STABLE LANGUAGE sql AS $$
    SELECT oid FROM pg_extension WHERE extname = 'pg_streams'
$$;

-- A list of [column, grantor, grantee, privilege, is grantable].
CREATE FUNCTION streams_catalog.grants_in(acl aclitem[], owner oid, column_name name DEFAULT NULL) RETURNS jsonb
STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_agg(jsonb_build_array(
                column_name, pg_get_userbyid(nullif(grantor, owner)),
                CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(nullif(grantee, owner)) END,
                privilege_type, is_grantable) ORDER BY ordinality), '[]')
            FROM aclexplode(acl) WITH ORDINALITY);
END
$$;

-- Any role will do as the owner, since the result does not name it.
CREATE FUNCTION streams_catalog.built_in_grants(acl_kind text) RETURNS jsonb STABLE LANGUAGE sql
RETURN streams_catalog.grants_in(pg_catalog.acldefault(acl_kind::"char", 10), 10);

-- The default privileges for a schema, or for no schema if it is 0; of one role, or of all.
CREATE FUNCTION streams_catalog.default_privileges(schema_id oid, role oid DEFAULT NULL) RETURNS jsonb
STABLE LANGUAGE sql AS $$
    SELECT coalesce(jsonb_agg(jsonb_build_object(
        'role', pg_get_userbyid(defaclrole), 'acl_kind', replace(defaclobjtype::text, 'S', 's'),
        'grants', streams_catalog.grants_in(defaclacl, defaclrole)) ORDER BY defaclrole, defaclobjtype), '[]')
    FROM pg_default_acl WHERE defaclnamespace = schema_id AND defaclrole = coalesce(role, defaclrole)
$$;

-- A list of [role, name, value], for a database, or for all if it is 0. A DBA makes a database read-only to stop its
-- writers, not another's, so that setting is left out.
CREATE FUNCTION streams_catalog.settings_in(database_id oid, role oid DEFAULT NULL) RETURNS jsonb
STABLE LANGUAGE sql AS $$
    SELECT coalesce(jsonb_agg(jsonb_build_array(pg_get_userbyid(nullif(setrole, 0)), option_name, option_value)
                              ORDER BY setrole, ordinality), '[]')
    FROM pg_db_role_setting, pg_options_to_table(setconfig) WITH ORDINALITY
    WHERE setdatabase = database_id AND setrole = coalesce(role, setrole)
      AND option_name <> 'default_transaction_read_only'
$$;

-- NULL for an object that has no owner. "grants" is missing while they are the built-in ones.
CREATE FUNCTION streams_catalog.access_of(class_id oid, object_id oid) RETURNS jsonb
STABLE SET plan_cache_mode = force_generic_plan SET enable_nestloop = on LANGUAGE plpgsql AS $$
DECLARE
    found streams_catalog.owned_object;
    grants jsonb;
    on_column record;
BEGIN
    SELECT * INTO found FROM streams_catalog.owned_object WHERE (class, object) = (class_id, object_id);
    IF found.object IS NULL THEN
        RETURN NULL;
    END IF;
    grants := CASE WHEN found.acl IS NOT NULL THEN streams_catalog.grants_in(found.acl, found.owner) END;
    FOR on_column IN
        SELECT attname, attacl FROM pg_attribute
        WHERE class_id = 'pg_class'::regclass AND attrelid = object_id AND attacl IS NOT NULL AND NOT attisdropped
        ORDER BY attnum
    LOOP
        grants := coalesce(grants, streams_catalog.built_in_grants(found.acl_kind))
                  || streams_catalog.grants_in(on_column.attacl, found.owner, on_column.attname);
    END LOOP;

    RETURN jsonb_strip_nulls(jsonb_build_object(
               'address', pg_identify_object_as_address(class_id, object_id, 0), 'keyword', found.keyword,
               'identity', (pg_identify_object(class_id, object_id, 0)).identity, 'owner', pg_get_userbyid(found.owner),
               'acl_kind', found.acl_kind, 'grants', grants, 'major',
               current_setting('server_version_num')::int / 10000))
           || CASE found.keyword
               WHEN 'SCHEMA' THEN jsonb_build_object('defaults', streams_catalog.default_privileges(object_id),
                                                     'comment', obj_description(object_id, 'pg_namespace'))
               WHEN 'LARGE OBJECT' THEN jsonb_build_object('comment', obj_description(object_id, 'pg_largeobject'))
               WHEN 'DATABASE' THEN jsonb_build_object(
                   'defaults', streams_catalog.default_privileges(0), 'settings',
                   streams_catalog.settings_in(object_id),
                   'comment', shobj_description(object_id, 'pg_database'),
                   'connection_limit', (SELECT datconnlimit FROM pg_database WHERE oid = object_id))
               ELSE '{}' END;
END
$$;

-- The built-in objects whose privileges a DBA has changed.
CREATE VIEW streams_catalog.regranted_built_in AS
SELECT class, object FROM streams_catalog.owned_object
LEFT JOIN pg_catalog.pg_init_privs ON (classoid, objoid, objsubid) = (class, object, 0)
WHERE object < 16384 AND keyword IN ('TABLE', 'ROUTINE', 'TYPE', 'LANGUAGE') AND acl IS NOT NULL
  AND COALESCE((pg_catalog.pg_identify_object(class, object, 0)).schema, 'pg_catalog') = 'pg_catalog'
  AND NOT (acl OPERATOR(pg_catalog.@>) COALESCE(initprivs, pg_catalog.acldefault(acl_kind::"char", owner))
           AND acl OPERATOR(pg_catalog.<@) COALESCE(initprivs, pg_catalog.acldefault(acl_kind::"char", owner)));

-- The object here that has another database's address. Both are NULL if there is none.
CREATE FUNCTION streams_catalog.find_object(address jsonb, OUT class oid, OUT object oid) LANGUAGE plpgsql AS $$
DECLARE
    names text[] := ARRAY(SELECT jsonb_array_elements_text(address -> 'object_names'));
BEGIN
    IF address ->> 'type' = 'database' THEN
        SELECT 'pg_database'::regclass, streams_catalog.own_database() INTO class, object;
    ELSIF address ->> 'type' IN ('table', 'view', 'materialized view', 'sequence', 'foreign table') THEN
        -- This takes no lock.
        object := to_regclass(format('%I.%I', names[1], names[2]));
        class := CASE WHEN object IS NOT NULL THEN 'pg_class'::regclass END;
    ELSE
        BEGIN
            SELECT classid, objid INTO class, object FROM pg_get_object_address(
                address ->> 'type', names, ARRAY(SELECT jsonb_array_elements_text(address -> 'object_args')));
        EXCEPTION WHEN undefined_object OR undefined_function OR undefined_table OR invalid_schema_name THEN
            RETURN;
        END;
    END IF;
END
$$;

-- The roles that a description names.
CREATE FUNCTION streams_catalog.roles_in(access jsonb) RETURNS SETOF text IMMUTABLE LANGUAGE sql AS $$
    SELECT name #>> '{}'
    FROM unnest(ARRAY['$.owner', '$.grants[*][1, 2]', '$.defaults[*].role', '$.defaults[*].grants[*][2]',
                      '$.settings[*][0]']::jsonpath[]) AS path, jsonb_path_query(access, path) AS name
    WHERE name NOT IN ('null', '"public"')
$$;
