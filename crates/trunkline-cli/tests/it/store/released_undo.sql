-- undo.db as version 0.1.0 wrote it, dumped as text.
CREATE TABLE versions (component TEXT PRIMARY KEY, version BIGINT NOT NULL);
INSERT INTO versions VALUES ('leases', 1);
INSERT INTO versions VALUES ('undo', 1);
CREATE TABLE leases (name TEXT PRIMARY KEY, holder TEXT NOT NULL, expires BIGINT NOT NULL);
CREATE TABLE contents (id INTEGER PRIMARY KEY, hash TEXT NOT NULL UNIQUE, size BIGINT NOT NULL);
INSERT INTO contents VALUES (1, 'cba06b5736faf67e54b07b561eae94395e774c517a7d910a54369e1263ccfbd4', 3);
INSERT INTO contents VALUES (2, '11507a0e2f5e69d5dfa40a62a1bd7b6ee57e6bcd85c67c9b8431b36fff21c437', 3);
CREATE TABLE chunks (content BIGINT NOT NULL REFERENCES contents ON DELETE CASCADE,
            part BIGINT NOT NULL, data BYTEA NOT NULL, PRIMARY KEY (content, part));
INSERT INTO chunks VALUES (1, 0, X'6F6C64');
INSERT INTO chunks VALUES (2, 0, X'6E6577');
CREATE TABLE usage (bytes BIGINT NOT NULL);
INSERT INTO usage VALUES (6);
CREATE TABLE folders (id INTEGER PRIMARY KEY, path BYTEA NOT NULL UNIQUE, version TEXT NOT NULL,
            used BIGINT NOT NULL, open_call TEXT);
INSERT INTO folders VALUES (1, CAST('{notes}' AS BLOB), '7475f332e8837754a99038ded24d5432', 1798896401742, NULL);
CREATE TABLE files (folder BIGINT NOT NULL REFERENCES folders ON DELETE CASCADE, path BYTEA NOT NULL,
            entry TEXT NOT NULL, hash TEXT, PRIMARY KEY (folder, path));
INSERT INTO files VALUES (1, X'61', '{"node":{"file":{"hash":"11507a0e2f5e69d5dfa40a62a1bd7b6ee57e6bcd85c67c9b8431b36fff21c437","access":{"mode":420,"user":0,"group":0},"shared":null}},"stamp":{"inode":10209581,"size":3,"changed":1798896401739866099},"is_sure":false}', '11507a0e2f5e69d5dfa40a62a1bd7b6ee57e6bcd85c67c9b8431b36fff21c437');
CREATE TABLE calls (id TEXT PRIMARY KEY, time BIGINT NOT NULL, who TEXT NOT NULL, what TEXT NOT NULL,
            restoring TEXT);
INSERT INTO calls VALUES ('ac44bfae11144f3e', 1798896401686, 'local', 'notes__write_file', NULL);
CREATE TABLE changes (call TEXT NOT NULL REFERENCES calls ON DELETE CASCADE, folder BYTEA NOT NULL,
            path BYTEA NOT NULL, was TEXT NOT NULL, became TEXT NOT NULL, was_hash TEXT,
            PRIMARY KEY (call, folder, path));
INSERT INTO changes VALUES ('ac44bfae11144f3e', CAST('{notes}' AS BLOB), X'61', '{"file":{"hash":"cba06b5736faf67e54b07b561eae94395e774c517a7d910a54369e1263ccfbd4","access":{"mode":420,"user":0,"group":0},"shared":null}}', '{"file":{"hash":"11507a0e2f5e69d5dfa40a62a1bd7b6ee57e6bcd85c67c9b8431b36fff21c437","access":{"mode":420,"user":0,"group":0},"shared":null}}', 'cba06b5736faf67e54b07b561eae94395e774c517a7d910a54369e1263ccfbd4');
CREATE TRIGGER stored AFTER INSERT ON contents BEGIN UPDATE usage SET bytes = bytes + new.size; END;
CREATE TRIGGER freed AFTER DELETE ON contents BEGIN UPDATE usage SET bytes = bytes - old.size; END;
CREATE INDEX calls_by_time ON calls (time);
