-- For each id in `memories_used`, the `updated_at` of the state that the model was given. A memory that changed during
-- the run is in both arrays twice. The last release adds only ids, so this one may be the shorter.
ALTER TABLE threadkeep.runs ADD memories_as_of timestamptz[];

UPDATE threadkeep.runs SET (memories_used, memories_as_of) = (
    SELECT array_agg(id ORDER BY place, given), array_agg(split_part(given, ' ', 1)::timestamptz ORDER BY place, given)
    FROM unnest(memories_used) WITH ORDINALITY used (id, place)
        LEFT JOIN unnest(memories_given) given ON split_part(given, ' ', 2) = id
) WHERE memories_given <> '{}';

ALTER TABLE threadkeep.runs DROP memories_given;
