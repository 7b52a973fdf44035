-- Runs a superuser's query as a role that can only read tables. SET ROLE alone would not do, since a
-- query can set the role back. Inside a SECURITY DEFINER function, it cannot.
CREATE FUNCTION pg_temp.trunkline_fetch(portal refcursor, most bigint) RETURNS SETOF text
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
  one record;
BEGIN
  WHILE most > 0 LOOP
    FETCH portal INTO one;
    EXIT WHEN NOT FOUND;
    RETURN NEXT one::text;
    most := most - 1;
  END LOOP;
END $$;
ALTER FUNCTION pg_temp.trunkline_fetch OWNER TO pg_read_all_data;
