-- The streams_adm package: rules for some of a table's rows.

CREATE FUNCTION streams_catalog.add_subset_rules(
    rule streams_catalog.rule, dml_condition text, client streams_catalog.process,
    OUT insert_rule_name text, OUT update_rule_name text, OUT delete_rule_name text)
LANGUAGE plpgsql AS $$
DECLARE
    set_id int := streams_catalog.rule_set_of(client, is_positive => true);
BEGIN
    rule.subsetting_operation := 'INSERT';
    rule := streams_catalog.with_condition(
        rule, streams_catalog.required(dml_condition, 'dml_condition'), is_whole => false);
    insert_rule_name := streams_catalog.add_rule(rule, set_id);
    rule.subsetting_operation := 'UPDATE';
    update_rule_name := streams_catalog.add_rule(rule, set_id);
    rule.subsetting_operation := 'DELETE';
    delete_rule_name := streams_catalog.add_rule(rule, set_id);
END
$$;

CREATE FUNCTION streams_adm.add_subset_rules(
    table_name text, dml_condition text, streams_type text DEFAULT 'apply', streams_name text DEFAULT NULL,
    queue_name text DEFAULT 'streams_queue', include_tagged_lcr boolean DEFAULT false,
    source_database text DEFAULT NULL, OUT insert_rule_name text, OUT update_rule_name text, OUT delete_rule_name text)
LANGUAGE streams_admin AS $$
BEGIN
    SELECT * INTO insert_rule_name, update_rule_name, delete_rule_name FROM streams_catalog.add_subset_rules(
        streams_catalog.new_rule(streams_catalog.table_scope(table_name, 'table_name'),
                                 include_tagged_lcr, source_database, NULL),
        dml_condition, streams_catalog.capture_or_apply(streams_type, streams_name, queue_name, source_database));
END
$$;
COMMENT ON FUNCTION streams_adm.add_subset_rules IS
    'Adds rules for the rows of a table that meet a condition to a capture or an apply, which it creates if need be';

CREATE FUNCTION streams_adm.add_subset_propagation_rules(
    table_name text, dml_condition text, streams_name text DEFAULT NULL,
    source_queue_name text DEFAULT NULL, destination_queue_name text DEFAULT NULL,
    include_tagged_lcr boolean DEFAULT false, source_database text DEFAULT NULL, queue_to_queue boolean DEFAULT NULL,
    OUT insert_rule_name text, OUT update_rule_name text, OUT delete_rule_name text)
LANGUAGE streams_admin AS $$
BEGIN
    SELECT * INTO insert_rule_name, update_rule_name, delete_rule_name FROM streams_catalog.add_subset_rules(
        streams_catalog.new_rule(streams_catalog.table_scope(table_name, 'table_name'),
                                 include_tagged_lcr, source_database, NULL),
        dml_condition,
        streams_catalog.propagation_between(streams_name, source_queue_name, destination_queue_name, queue_to_queue));
END
$$;
COMMENT ON FUNCTION streams_adm.add_subset_propagation_rules IS
    'Adds rules for the rows of a table that meet a condition to a propagation, which it creates if need be';
