-- store.db as version 0.1.0 wrote it, dumped as text.
CREATE TABLE versions (component TEXT PRIMARY KEY, version BIGINT NOT NULL);
INSERT INTO versions VALUES ('leases', 1);
INSERT INTO versions VALUES ('audit', 1);
INSERT INTO versions VALUES ('blocks', 1);
INSERT INTO versions VALUES ('approvals', 1);
INSERT INTO versions VALUES ('keys', 1);
INSERT INTO versions VALUES ('accounts', 1);
CREATE TABLE leases (name TEXT PRIMARY KEY, holder TEXT NOT NULL, expires BIGINT NOT NULL);
CREATE TABLE audit (id INTEGER PRIMARY KEY, time BIGINT NOT NULL, hash TEXT NOT NULL, records TEXT NOT NULL);
INSERT INTO audit VALUES (3, 1798896401339, '92fbeb02a183caad5a57971d0e51e1195a2662deff68e9ac035603aaa76cc3d4', '["prune",2,"84c6188f74f509ec08c2eb2cd19b38ce8c35da8f3963c20a9c3fe549e044aeeb"]
');
INSERT INTO audit VALUES (4, 1798896401342, '0933ad2ba453578205b84840309842b7d3607f0b1dee69c9098f189795ff815f', '["start","27a682d66c3d1cd0",1798896401342,"local",null,null,"admin","","trunkline/audit/prune",null,null,24,{"before":1798896400323}]
["end","27a682d66c3d1cd0",0,"ok",0,null]
');
INSERT INTO audit VALUES (5, 1798896401463, '21fa3f3d7f7f42b97e224a6dcfcbfa270f25ed36a549f704e5a312b7435a0bf3', '["start","e900c3bf80cd929c",1798896401461,"local",null,null,"admin","","trunkline/block",null,null,59,{"kind":"tool","name":"notes__delete*","reason":"incident"}]
["end","e900c3bf80cd929c",0,"ok",0,null]
');
INSERT INTO audit VALUES (6, 1798896401675, '5b05cf1cf61f45412ce856429fd6d3bbf85707b327cc727a74cf22a7c4bf56f8', '["start","ac44bfae11144f3e",1798896401674,"local",null,{"name":"trunkline","version":"0.1.0"},"tool","notes","notes__write_file",null,null,28,{"path":"a","content":"new"}]
');
INSERT INTO audit VALUES (7, 1798896401758, '57593e80c3b7a9c414b1058de7f0420f90d64f6babf5d61f99683aab9ce05739', '["end","ac44bfae11144f3e",6,"ok",75036,null]
');
INSERT INTO audit VALUES (8, 1798896401869, '387b530eff8520013c72254279f15724918de4d2fa3fa7d133cc2f91b629ad41', '["start","0c22e235a4bd667d",1798896401866,"local",null,{"name":"trunkline","version":"0.1.0"},"tool","own","own__read_file",null,null,12,{"path":"a"}]
');
INSERT INTO audit VALUES (9, 1798896401879, 'f84516205a02a84f9193f6dec5b63e5d667501542869c0fd247f9f4796b40261', '["end","0c22e235a4bd667d",8,"ok",7112,null]
');
CREATE TABLE audit_late (started BIGINT, ended BIGINT, PRIMARY KEY (started, ended)) WITHOUT ROWID;
CREATE TABLE audit_terms (term TEXT, batch BIGINT, PRIMARY KEY (term, batch)) WITHOUT ROWID;
INSERT INTO audit_terms VALUES ('outcome:"ok"', 4);
INSERT INTO audit_terms VALUES ('outcome:"ok"', 5);
INSERT INTO audit_terms VALUES ('outcome:"ok"', 6);
INSERT INTO audit_terms VALUES ('outcome:"ok"', 8);
INSERT INTO audit_terms VALUES ('server:', 4);
INSERT INTO audit_terms VALUES ('server:', 5);
INSERT INTO audit_terms VALUES ('server:notes', 6);
INSERT INTO audit_terms VALUES ('server:own', 8);
INSERT INTO audit_terms VALUES ('tool:notes__write_file', 6);
INSERT INTO audit_terms VALUES ('tool:own__read_file', 8);
INSERT INTO audit_terms VALUES ('tool:trunkline/audit/prune', 4);
INSERT INTO audit_terms VALUES ('tool:trunkline/block', 5);
INSERT INTO audit_terms VALUES ('user:local', 4);
INSERT INTO audit_terms VALUES ('user:local', 5);
INSERT INTO audit_terms VALUES ('user:local', 6);
INSERT INTO audit_terms VALUES ('user:local', 8);
CREATE TABLE audit_minutes (minute INTEGER PRIMARY KEY, first BIGINT NOT NULL, last BIGINT NOT NULL);
INSERT INTO audit_minutes VALUES (29981606, 4, 8);
CREATE TABLE audit_indexed (through BIGINT NOT NULL);
INSERT INTO audit_indexed VALUES (9);
CREATE TABLE blocks (kind TEXT NOT NULL, name TEXT NOT NULL, reason TEXT,
                   who TEXT NOT NULL, time BIGINT NOT NULL, PRIMARY KEY (kind, name));
INSERT INTO blocks VALUES ('tool', 'notes__delete*', 'incident', 'local', 1798896401455);
CREATE TABLE approvals (id TEXT PRIMARY KEY, who TEXT NOT NULL, time BIGINT NOT NULL,
            alive_until BIGINT NOT NULL, call TEXT NOT NULL, approved BIGINT, decided_by TEXT);
CREATE TABLE spent_tickets (id TEXT PRIMARY KEY, expires BIGINT NOT NULL);
CREATE TABLE keys (name TEXT PRIMARY KEY, hash BYTEA NOT NULL, group_names TEXT NOT NULL,
            is_admin BIGINT NOT NULL, created BIGINT NOT NULL, expires BIGINT);
INSERT INTO keys VALUES ('ada', X'EB05B281E98940F6252B8D91D10BB26B1DD2B7948F065F72447314C54476C2B2', 'dev', 1, 1798896401389, NULL);
CREATE TABLE key_changes (total BIGINT NOT NULL);
INSERT INTO key_changes VALUES (1);
CREATE TABLE accounts (user_name TEXT NOT NULL, place TEXT NOT NULL, server TEXT NOT NULL,
            tokens TEXT, entered TEXT, changed BIGINT NOT NULL DEFAULT 0, PRIMARY KEY (user_name, place));
INSERT INTO accounts VALUES ('local', 'PMBXQt_p2MTCs0S3P0PbkQfxRuaKlUklhb3LvdjBNNc', 'own', NULL, 'QG76ulbQ_3_qr_HGuU-tMw-Ev0lmg3q_GFEUDg2O4psH96bfly69k__cGLDTsGxXy1br04hVxUdaNVIYjoTq-RLqsIMF1BD0IdFFRAEL7okoh_uAyu0', 1);
CREATE TABLE sign_ins (slot TEXT PRIMARY KEY, id TEXT NOT NULL UNIQUE, sealed TEXT NOT NULL,
            expires BIGINT NOT NULL);
CREATE INDEX spent_tickets_by_expiry ON spent_tickets (expires);
CREATE INDEX accounts_by_change ON accounts (changed);
CREATE INDEX sign_ins_by_expiry ON sign_ins (expires);
