-- The streams_adm package: rules for captures, applies and propagations.

CREATE FUNCTION streams_adm.add_table_rules(
    table_name text, streams_type text, streams_name text DEFAULT NULL, queue_name text DEFAULT 'streams_queue',
    include_dml boolean DEFAULT true, include_ddl boolean DEFAULT false, include_tagged_lcr boolean DEFAULT false,
    source_database text DEFAULT NULL, inclusion_rule boolean DEFAULT true, and_condition text DEFAULT NULL,
    OUT dml_rule_name text, OUT ddl_rule_name text)
LANGUAGE streams_admin AS $$
BEGIN
    SELECT * INTO dml_rule_name, ddl_rule_name FROM streams_catalog.add_rules(
        streams_catalog.new_rule(streams_catalog.table_scope(table_name, 'table_name'),
                                 include_tagged_lcr, source_database, and_condition),
        streams_catalog.capture_or_apply(streams_type, streams_name, queue_name, source_database),
        include_dml, include_ddl, inclusion_rule);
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
    SELECT * INTO dml_rule_name, ddl_rule_name FROM streams_catalog.add_rules(
        streams_catalog.new_rule(streams_catalog.schema_scope(schema_name, 'schema_name'),
                                 include_tagged_lcr, source_database, and_condition),
        streams_catalog.capture_or_apply(streams_type, streams_name, queue_name, source_database),
        include_dml, include_ddl, inclusion_rule);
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
    SELECT * INTO dml_rule_name, ddl_rule_name FROM streams_catalog.add_rules(
        streams_catalog.new_rule(streams_catalog.global_scope(),
                                 include_tagged_lcr, source_database, and_condition),
        streams_catalog.capture_or_apply(streams_type, streams_name, queue_name, source_database),
        include_dml, include_ddl, inclusion_rule);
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
    SELECT * INTO dml_rule_name, ddl_rule_name FROM streams_catalog.add_rules(
        streams_catalog.new_rule(streams_catalog.table_scope(table_name, 'table_name'),
                                 include_tagged_lcr, source_database, and_condition),
        streams_catalog.propagation_between(streams_name, source_queue_name, destination_queue_name, queue_to_queue),
        include_dml, include_ddl, inclusion_rule);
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
    SELECT * INTO dml_rule_name, ddl_rule_name FROM streams_catalog.add_rules(
        streams_catalog.new_rule(streams_catalog.schema_scope(schema_name, 'schema_name'),
                                 include_tagged_lcr, source_database, and_condition),
        streams_catalog.propagation_between(streams_name, source_queue_name, destination_queue_name, queue_to_queue),
        include_dml, include_ddl, inclusion_rule);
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
    SELECT * INTO dml_rule_name, ddl_rule_name FROM streams_catalog.add_rules(
        streams_catalog.new_rule(streams_catalog.global_scope(),
                                 include_tagged_lcr, source_database, and_condition),
        streams_catalog.propagation_between(streams_name, source_queue_name, destination_queue_name, queue_to_queue),
        include_dml, include_ddl, inclusion_rule);
END
$$;
COMMENT ON FUNCTION streams_adm.add_global_propagation_rules IS
    'Adds a rule for every table to a propagation, which it creates if need be';

CREATE FUNCTION streams_adm.remove_rule(
    rule_name text, streams_type text, streams_name text, drop_unused_rule boolean DEFAULT true,
    inclusion_rule boolean DEFAULT true)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    client streams_catalog.process := streams_catalog.own_process(
        streams_catalog.choice(streams_type, 'streams_type', '{CAPTURE, PROPAGATION, APPLY}'),
        streams_catalog.required(streams_name, 'streams_name'));
    is_positive boolean := streams_catalog.required(inclusion_rule, 'inclusion_rule');
    rule_set streams_catalog.rule_set;
    removed int[];
BEGIN
    SELECT * INTO rule_set FROM streams_catalog.rule_set
    WHERE rule_set_id = CASE WHEN is_positive THEN client.rule_set_id ELSE client.negative_rule_set_id END;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('%s has no %s rule set', streams_catalog.label(client),
                             CASE WHEN is_positive THEN 'positive' ELSE 'negative' END),
            HINT = 'inclusion_rule chooses between the two.';
    END IF;
    removed := streams_catalog.remove_rules(rule_name, rule_set);
    IF drop_unused_rule THEN
        PERFORM streams_catalog.drop_unused_rules(removed);
    END IF;
END
$$;
COMMENT ON FUNCTION streams_adm.remove_rule IS
    'Takes a rule, or with NULL all, out of a process''s positive or negative rule set, which stays even if empty';
