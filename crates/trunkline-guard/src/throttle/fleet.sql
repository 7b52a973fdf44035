-- Times are the database's, in microseconds, so that the nodes' clocks do not matter.
CREATE FUNCTION clock_micros() RETURNS BIGINT LANGUAGE sql
    AS $$ SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT) $$;

-- `paid_at` is when the calls so far are paid for, at the allowed rate. The row is also its scope's lock.
CREATE TABLE limit_scopes (scope TEXT PRIMARY KEY, paid_at BIGINT NOT NULL);
-- A call in progress. Its node renews it, so the places of one that has died come free.
CREATE TABLE limit_slots (id TEXT, scope TEXT, renewed BIGINT NOT NULL, PRIMARY KEY (id, scope));
CREATE INDEX limit_slots_by_scope ON limit_slots (scope);

-- A commit that does not wait for the disk holds the lock only briefly. A crash may forget a few calls.
CREATE FUNCTION lock_scope(name TEXT) RETURNS BIGINT LANGUAGE sql AS $$
    SELECT set_config('synchronous_commit', 'off', true);
    INSERT INTO limit_scopes VALUES (name, 0)
        ON CONFLICT (scope) DO UPDATE SET paid_at = limit_scopes.paid_at RETURNING paid_at
$$;

-- Gives no row, or the place of the first rate that refuses, and how long it will.
CREATE FUNCTION spend_rates(scopes TEXT[], intervals BIGINT[], credits BIGINT[])
RETURNS TABLE (place BIGINT, wait BIGINT) LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..cardinality(scopes) LOOP
        wait := lock_scope(scopes[i]);
        wait := wait - clock_micros() - credits[i];
        IF wait > 0 THEN
            place := i - 1;
            RETURN NEXT;
            RETURN;
        END IF;
    END LOOP;
    FOR i IN 1..cardinality(scopes) LOOP
        UPDATE limit_scopes SET paid_at = greatest(paid_at, clock_micros()) + intervals[i]
            WHERE scope = scopes[i];
    END LOOP;
END $$;

-- Gives null, or the place of the first scope that is full.
CREATE FUNCTION take_slot(slot TEXT, scopes TEXT[], sizes BIGINT[], life BIGINT)
RETURNS BIGINT LANGUAGE plpgsql AS $$
DECLARE
    oldest BIGINT := clock_micros() - life;
BEGIN
    FOR i IN 1..cardinality(scopes) LOOP
        PERFORM lock_scope(scopes[i]);
        IF (SELECT count(*) FROM limit_slots WHERE scope = scopes[i] AND renewed > oldest) >= sizes[i] THEN
            RETURN i - 1;
        END IF;
    END LOOP;
    INSERT INTO limit_slots SELECT slot, unnest(scopes), clock_micros();
    RETURN NULL;
END $$;
