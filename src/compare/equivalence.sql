-- Whether two printed definitions mean the same, though their texts differ.

-- A definition as the server prints it after it has been dumped and restored. The parser moves an array's cast to its
-- elements, and joins an AND or an OR with one of its kind that stands first in it.
CREATE FUNCTION streams_catalog.as_restored(definition text) RETURNS text STRICT IMMUTABLE LANGUAGE plpgsql AS $$
DECLARE
    tokens text[] := ARRAY(SELECT (regexp_matches(
        definition, $re$'[^']*'|"[^"]*"|\)::[\w ."]+\[\]| AND | OR |, |\w+|.$re$, 'g'))[1]);
    -- For each open parenthesis or bracket: its text so far, and its operator. chr(1) stands for its commas.
    texts text[] := '{""}';
    operators text[] := '{""}';
    depth int := 1;
    token text;
    enclosed text;
    elements text[];
BEGIN
    FOR place IN 1..cardinality(tokens) LOOP
        token := tokens[place];
        IF token IN ('(', '[') THEN
            depth := depth + 1;
            texts[depth] := '';
            operators[depth] := '';
            CONTINUE;
        ELSIF token IN (' AND ', ' OR ') THEN
            operators[depth] := token;
        ELSIF token = ', ' THEN
            token := chr(1);
        ELSIF left(token, 1) IN (')', ']') AND depth > 1 THEN
            enclosed := replace(texts[depth], chr(1), ', ');
            depth := depth - 1;
            IF token = ']' THEN
                elements := string_to_array(texts[depth + 1], chr(1));
                token := '[' || enclosed || ']';
            ELSIF token <> ')' AND enclosed = 'ARRAY[' || array_to_string(elements, ', ') || ']' THEN
                token := (SELECT 'ARRAY[' || string_agg('(' || element || left(token, -2), ', ') || ']'
                          FROM unnest(elements) AS element);
            ELSIF token = ')' AND texts[depth] = '' AND operators[depth + 1] = tokens[place + 1] THEN
                token := enclosed;
            ELSE
                token := '(' || enclosed || token;
            END IF;
        END IF;
        texts[depth] := texts[depth] || token;
    END LOOP;
    RETURN array_to_string(texts[:depth], '(');
END
$$;

-- Versions differ in when they qualify a column's name, quote a word or add parentheses.
CREATE FUNCTION streams_catalog.loosely(definition text) RETURNS text IMMUTABLE LANGUAGE sql AS $$
    SELECT string_agg(CASE WHEN piece[1] ~ '^''' THEN piece[1]
                           ELSE regexp_replace(piece[1], '(\w+|"[^"]*")\.(?=[[:alpha:]_"*])|[\s"()]', '', 'g') END, '')
    FROM regexp_matches(definition, '''[^'']*''|[^'']+', 'g') AS piece
$$;

CREATE FUNCTION streams_catalog.mean_the_same(one text, other text, versions_differ boolean) RETURNS boolean
IMMUTABLE LANGUAGE sql AS $$
    SELECT coalesce(a = b OR versions_differ AND streams_catalog.loosely(a) = streams_catalog.loosely(b), false)
    FROM streams_catalog.as_restored(one) AS a, streams_catalog.as_restored(other) AS b
$$;
