-- What holds for every object of the extension. Each query lists those for which it does not.
\pset format unaligned
CREATE EXTENSION pg_streams;

CREATE TEMP VIEW member AS
SELECT classid, objid, type, schema, identity
FROM pg_depend JOIN pg_extension e ON (refclassid, refobjid) = (e.tableoid, e.oid),
     pg_identify_object(classid, objid, 0)
WHERE extname = 'pg_streams' AND deptype = 'e';
CREATE TEMP VIEW routine AS SELECT * FROM member JOIN pg_proc p ON (classid, objid) = (p.tableoid, p.oid);

-- The lists below are not empty for want of objects.
SELECT type, count(*) > 40 AS many FROM member
WHERE type IN ('function', 'view') AND schema <> 'streams_catalog' GROUP BY type ORDER BY type;

-- Every routine and view has a comment.
SELECT identity AS not_described FROM member
WHERE type IN ('function', 'procedure', 'aggregate', 'view')
  AND coalesce(obj_description(objid, classid::regclass::name), '') = ''
ORDER BY 1;

-- All may read their tag and stamp their tables, and no more. An object with no list of rights has default ones.
SELECT identity AS open_to_all, privilege_type
FROM member JOIN (
    SELECT tableoid, oid, coalesce(proacl, acldefault('f', proowner)) FROM pg_proc
    UNION ALL SELECT tableoid, oid, relacl FROM pg_class
    UNION ALL SELECT 'pg_class'::regclass, attrelid, attacl FROM pg_attribute
    UNION ALL SELECT tableoid, oid, nspacl FROM pg_namespace
    UNION ALL SELECT tableoid, oid, fdwacl FROM pg_foreign_data_wrapper
    -- Only superusers can use an untrusted language.
    UNION ALL SELECT tableoid, oid, coalesce(lanacl, acldefault('l', lanowner)) FROM pg_language WHERE lanpltrusted
) AS object (classid, objid, acl) USING (classid, objid), aclexplode(acl)
WHERE grantee = 0 ORDER BY 1;

-- A function that runs as its owner does not follow its caller's search_path. The language streams_admin sets its own.
SELECT identity AS open_search_path FROM routine
WHERE prosecdef AND ('search_path=pg_catalog, pg_temp' = ANY (proconfig)) IS NOT TRUE ORDER BY 1;

-- pg_upgrade refuses a cluster that stores any other kind of object identifier.
SELECT identity AS stops_an_upgrade, attname
FROM member JOIN pg_attribute ON (type, objid) = ('table', attrelid) JOIN pg_type t ON t.oid = atttypid
WHERE typname ~ '^_?reg' AND typname !~ '^_?reg(class|role|type)$' ORDER BY 1;

DROP VIEW routine, member;
DROP EXTENSION pg_streams;
