INSERT INTO versions VALUES ('keys', 1), ('accounts', 1);
CREATE TABLE keys (name TEXT PRIMARY KEY, hash BYTEA NOT NULL, group_names TEXT NOT NULL,
    is_admin BIGINT NOT NULL, created BIGINT NOT NULL, expires BIGINT);
INSERT INTO keys VALUES ('ada', X'467fc65b4e24e83f08b76738d8d28998aa4e2e0413a9fc30b250632493b328c1', 'dev', 1, 0, NULL);
CREATE TABLE key_changes (total BIGINT NOT NULL);
INSERT INTO key_changes VALUES (1);
CREATE TABLE accounts (user_name TEXT NOT NULL, place TEXT NOT NULL, server TEXT NOT NULL,
    tokens TEXT, entered TEXT, changed BIGINT NOT NULL DEFAULT 0, PRIMARY KEY (user_name, place));
CREATE INDEX accounts_by_change ON accounts (changed);
CREATE TABLE sign_ins (slot TEXT PRIMARY KEY, id TEXT NOT NULL UNIQUE, sealed TEXT NOT NULL, expires BIGINT NOT NULL);
CREATE INDEX sign_ins_by_expiry ON sign_ins (expires);
