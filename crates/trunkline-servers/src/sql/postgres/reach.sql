-- Whether this user is a superuser, and whether it can reach the server's files or become a role that can.
SELECT (SELECT rolsuper FROM pg_roles WHERE rolname = session_user),
  EXISTS (
    SELECT FROM pg_roles r
    WHERE pg_has_role(session_user, r.oid, 'MEMBER') AND (
      r.rolsuper
      OR r.rolname IN ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program')
      OR EXISTS (
        SELECT FROM pg_proc p
        WHERE p.proname IN ('pg_read_file', 'pg_read_binary_file', 'pg_ls_dir', 'pg_file_write', 'lo_import', 'lo_export')
          AND p.pronamespace = 'pg_catalog'::regnamespace
          AND p.prolang <> (SELECT oid FROM pg_language WHERE lanname = 'sql')
          AND has_function_privilege(r.oid, p.oid, 'EXECUTE'))))
