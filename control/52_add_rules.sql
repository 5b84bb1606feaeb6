-- The streams_adm package: rules for captures, applies and propagations.

CREATE FUNCTION streams_adm.add_table_rules(
    table_name text, streams_type text, streams_name text DEFAULT NULL, queue_name text DEFAULT 'streams_queue',
    include_dml boolean DEFAULT true, include_ddl boolean DEFAULT false, include_tagged_lcr boolean DEFAULT false,
    source_database text DEFAULT NULL, inclusion_rule boolean DEFAULT true, and_condition text DEFAULT NULL,
    OUT dml_rule_name text, OUT ddl_rule_name text)
LANGUAGE streams_admin AS $$
BEGIN
    dml_rule_name := streams_catalog.add_rule(
        streams_catalog.new_rule(streams_catalog.table_scope(table_name, 'table_name'),
                                 include_dml, include_ddl, include_tagged_lcr, source_database, and_condition),
        streams_catalog.capture_or_apply(streams_type, streams_name, queue_name, source_database),
        inclusion_rule);
END
$$;
COMMENT ON FUNCTION streams_adm.add_table_rules IS
    'Adds a rule for one table to a capture or an apply, which it creates if need be';

CREATE FUNCTION streams_adm.add_schema_rules(
    schema_name text, streams_type text, streams_name text DEFAULT NULL, queue_name text DEFAULT 'streams_queue',
    include_dml boolean DEFAULT true, include_ddl boolean DEFAULT false, include_tagged_lcr boolean DEFAULT false,
    source_database text DEFAULT NULL, inclusion_rule boolean DEFAULT true, and_condition text DEFAULT NULL,
    OUT dml_rule_name text, OUT ddl_rule_name text)
LANGUAGE streams_admin AS $$
BEGIN
    dml_rule_name := streams_catalog.add_rule(
        streams_catalog.new_rule(streams_catalog.schema_scope(schema_name, 'schema_name'),
                                 include_dml, include_ddl, include_tagged_lcr, source_database, and_condition),
        streams_catalog.capture_or_apply(streams_type, streams_name, queue_name, source_database),
        inclusion_rule);
END
$$;
COMMENT ON FUNCTION streams_adm.add_schema_rules IS
    'Adds a rule for every table of a schema to a capture or an apply, which it creates if need be';

CREATE FUNCTION streams_adm.add_global_rules(
    streams_type text, streams_name text DEFAULT NULL, queue_name text DEFAULT 'streams_queue',
    include_dml boolean DEFAULT true, include_ddl boolean DEFAULT false, include_tagged_lcr boolean DEFAULT false,
    source_database text DEFAULT NULL, inclusion_rule boolean DEFAULT true, and_condition text DEFAULT NULL,
    OUT dml_rule_name text, OUT ddl_rule_name text)
LANGUAGE streams_admin AS $$
BEGIN
    dml_rule_name := streams_catalog.add_rule(
        streams_catalog.new_rule(streams_catalog.global_scope(),
                                 include_dml, include_ddl, include_tagged_lcr, source_database, and_condition),
        streams_catalog.capture_or_apply(streams_type, streams_name, queue_name, source_database),
        inclusion_rule);
END
$$;
COMMENT ON FUNCTION streams_adm.add_global_rules IS
    'Adds a rule for every table to a capture or an apply, which it creates if need be';

CREATE FUNCTION streams_adm.add_table_propagation_rules(
    table_name text, streams_name text DEFAULT NULL,
    source_queue_name text DEFAULT NULL, destination_queue_name text DEFAULT NULL,
    include_dml boolean DEFAULT true, include_ddl boolean DEFAULT false, include_tagged_lcr boolean DEFAULT false,
    source_database text DEFAULT NULL, inclusion_rule boolean DEFAULT true, and_condition text DEFAULT NULL,
    queue_to_queue boolean DEFAULT NULL, OUT dml_rule_name text, OUT ddl_rule_name text)
LANGUAGE streams_admin AS $$
BEGIN
    dml_rule_name := streams_catalog.add_rule(
        streams_catalog.new_rule(streams_catalog.table_scope(table_name, 'table_name'),
                                 include_dml, include_ddl, include_tagged_lcr, source_database, and_condition),
        streams_catalog.propagation_between(streams_name, source_queue_name, destination_queue_name, queue_to_queue),
        inclusion_rule);
END
$$;
COMMENT ON FUNCTION streams_adm.add_table_propagation_rules IS
    'Adds a rule for one table to a propagation, which it creates if need be';

CREATE FUNCTION streams_adm.add_schema_propagation_rules(
    schema_name text, streams_name text DEFAULT NULL,
    source_queue_name text DEFAULT NULL, destination_queue_name text DEFAULT NULL,
    include_dml boolean DEFAULT true, include_ddl boolean DEFAULT false, include_tagged_lcr boolean DEFAULT false,
    source_database text DEFAULT NULL, inclusion_rule boolean DEFAULT true, and_condition text DEFAULT NULL,
    queue_to_queue boolean DEFAULT NULL, OUT dml_rule_name text, OUT ddl_rule_name text)
LANGUAGE streams_admin AS $$
BEGIN
    dml_rule_name := streams_catalog.add_rule(
        streams_catalog.new_rule(streams_catalog.schema_scope(schema_name, 'schema_name'),
                                 include_dml, include_ddl, include_tagged_lcr, source_database, and_condition),
        streams_catalog.propagation_between(streams_name, source_queue_name, destination_queue_name, queue_to_queue),
        inclusion_rule);
END
$$;
COMMENT ON FUNCTION streams_adm.add_schema_propagation_rules IS
    'Adds a rule for every table of a schema to a propagation, which it creates if need be';

CREATE FUNCTION streams_adm.add_global_propagation_rules(
    streams_name text DEFAULT NULL,
    source_queue_name text DEFAULT NULL, destination_queue_name text DEFAULT NULL,
    include_dml boolean DEFAULT true, include_ddl boolean DEFAULT false, include_tagged_lcr boolean DEFAULT false,
    source_database text DEFAULT NULL, inclusion_rule boolean DEFAULT true, and_condition text DEFAULT NULL,
    queue_to_queue boolean DEFAULT NULL, OUT dml_rule_name text, OUT ddl_rule_name text)
LANGUAGE streams_admin AS $$
BEGIN
    dml_rule_name := streams_catalog.add_rule(
        streams_catalog.new_rule(streams_catalog.global_scope(),
                                 include_dml, include_ddl, include_tagged_lcr, source_database, and_condition),
        streams_catalog.propagation_between(streams_name, source_queue_name, destination_queue_name, queue_to_queue),
        inclusion_rule);
END
$$;
COMMENT ON FUNCTION streams_adm.add_global_propagation_rules IS
    'Adds a rule for every table to a propagation, which it creates if need be';
