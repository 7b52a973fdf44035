-- A store that 0.2.0 wrote, as pg_dump gives it.
SET check_function_bodies = false;
CREATE FUNCTION clock_micros() RETURNS bigint
    LANGUAGE sql
    AS $$ SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT) $$;
CREATE FUNCTION lock_scope(name text) RETURNS bigint
    LANGUAGE sql
    AS $$
    SELECT set_config('synchronous_commit', 'off', true);
    INSERT INTO limit_scopes VALUES (name, 0)
        ON CONFLICT (scope) DO UPDATE SET paid_at = limit_scopes.paid_at RETURNING paid_at
$$;
CREATE FUNCTION spend_rates(scopes text[], intervals bigint[], credits bigint[]) RETURNS TABLE(place bigint, wait bigint)
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION take_slot(slot text, scopes text[], sizes bigint[], life bigint) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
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
CREATE TABLE accounts (
    user_name text NOT NULL,
    place text NOT NULL,
    server text NOT NULL,
    tokens text,
    entered text,
    changed bigint DEFAULT 0 NOT NULL
);
CREATE TABLE approvals (
    id text NOT NULL,
    who text NOT NULL,
    "time" bigint NOT NULL,
    alive_until bigint NOT NULL,
    call text NOT NULL,
    approved bigint,
    decided_by text
);
CREATE TABLE audit (
    id bigint NOT NULL,
    "time" bigint NOT NULL,
    hash text NOT NULL,
    records text NOT NULL
);
CREATE SEQUENCE audit_ids
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE audit_indexed (
    through bigint NOT NULL
);
CREATE TABLE audit_late (
    started bigint NOT NULL,
    ended bigint NOT NULL
);
CREATE TABLE audit_log (
    writers bigint NOT NULL,
    pruned bigint NOT NULL,
    hash text NOT NULL
);
CREATE TABLE audit_minutes (
    minute bigint NOT NULL,
    first bigint NOT NULL,
    last bigint NOT NULL
);
CREATE TABLE audit_terms (
    term text NOT NULL,
    batch bigint NOT NULL
);
CREATE TABLE audit_writers (
    id bigint NOT NULL,
    last bigint NOT NULL,
    hash text NOT NULL
);
CREATE TABLE blocks (
    kind text NOT NULL,
    name text NOT NULL,
    reason text,
    who text NOT NULL,
    "time" bigint NOT NULL
);
CREATE TABLE homes (
    key text NOT NULL,
    node text NOT NULL,
    followed text
);
CREATE TABLE kept_parts (
    result text NOT NULL,
    start bigint NOT NULL,
    sealed text NOT NULL
);
CREATE TABLE kept_results (
    id text NOT NULL,
    who text NOT NULL,
    expires bigint NOT NULL,
    size bigint NOT NULL
);
CREATE TABLE key_changes (
    total bigint NOT NULL
);
CREATE TABLE keys (
    name text NOT NULL,
    hash bytea NOT NULL,
    group_names text NOT NULL,
    is_admin bigint NOT NULL,
    created bigint NOT NULL,
    expires bigint
);
CREATE TABLE leases (
    name text NOT NULL,
    holder text NOT NULL,
    expires bigint NOT NULL
);
CREATE TABLE limit_scopes (
    scope text NOT NULL,
    paid_at bigint NOT NULL
);
CREATE TABLE limit_slots (
    id text NOT NULL,
    scope text NOT NULL,
    renewed bigint NOT NULL
);
CREATE TABLE nodes (
    id text NOT NULL,
    address text NOT NULL,
    seen timestamp with time zone NOT NULL,
    secrets text
);
CREATE TABLE own_token (
    id bigint NOT NULL,
    sealed text NOT NULL
);
CREATE TABLE returned_uris (
    key text NOT NULL,
    who text NOT NULL,
    server text NOT NULL,
    "time" bigint NOT NULL
);
CREATE TABLE secret_in_use (
    id bigint NOT NULL,
    witness text NOT NULL
);
CREATE TABLE sessions (
    key text NOT NULL,
    node text,
    state text,
    moves bigint DEFAULT 0 NOT NULL,
    orphaned timestamp with time zone
);
CREATE TABLE sign_ins (
    slot text NOT NULL,
    id text NOT NULL,
    sealed text NOT NULL,
    expires bigint NOT NULL
);
CREATE TABLE spent_tickets (
    id text NOT NULL,
    expires bigint NOT NULL
);
CREATE TABLE undo_whereabouts (
    call text NOT NULL,
    machine text NOT NULL,
    state text NOT NULL,
    expires bigint NOT NULL
);
CREATE TABLE versions (
    component text NOT NULL,
    version bigint NOT NULL
);
INSERT INTO accounts VALUES ('local', 'PMBXQt_p2MTCs0S3P0PbkQfxRuaKlUklhb3LvdjBNNc', 'own', NULL, 'P48_drObGSnVvUY-yay6Jaii_VS61tO5EeNLh3CElWlTDIC9R2nCvEwsgwHqzL9grm0sb3tEEIL5-XKtsnRX0DukpE_T9eelbLb3euylcC13K_prXCZvoInu3NSoxm0M', 1);
INSERT INTO audit VALUES (1, 1799090054792, '11c87a68a32326672dbd7af52b7c7a5fc5140103487b554201a1223e1731064d', '["link",1,0,"34b32b37db2967b4c78f3ef8f6f128bc"]
["start","e563ce3211fb2b68",1799090054792,"local",null,null,"admin","","trunkline/block",null,null,56,{"kind":"tool","name":"notes__delete*","reason":"risky"}]
["end","e563ce3211fb2b68",0,"ok",0,null]
');
INSERT INTO audit VALUES (2, 1799090054822, '7352a0bd03414b833bd27cfc1c9a3a1176b66cf5cdcd92f1de69fe4c9156983e', '["link",2,0,"f8ce63048ce1fc0bc19b309d494ed7d9"]
["start","234273b66781e93f",1799090054822,"local",null,{"name":"trunkline","version":"0.1.0"},"tool","notes","notes__write_file",null,null,28,{"path":"a","content":"new"}]
');
INSERT INTO audit VALUES (3, 1799090054856, '55c15086a997874b1875a994d12863cefbe65454e011c4defb9436b3da0bc874', '["link",2,2,"7352a0bd03414b833bd27cfc1c9a3a1176b66cf5cdcd92f1de69fe4c9156983e"]
["end","234273b66781e93f",2,"ok",31300,null]
');
INSERT INTO audit VALUES (4, 1799090054956, 'd40da0a752ec205668b78fe9e229b60974e6cc3e81f1dff6772b382fd198e236', '["link",3,0,"36af74901ad7b407d4bd0637a3372a96"]
["start","41f1865f0eda647b",1799090054956,"local",null,{"name":"trunkline","version":"0.1.0"},"tool","notes","notes__read_file",null,null,12,{"path":"a"}]
');
INSERT INTO audit VALUES (5, 1799090054965, 'f39146c947bcc57ad9e3ce4eb9e00e20ccc1068db63d9dc5aac1a97ab3b8f057', '["link",3,4,"d40da0a752ec205668b78fe9e229b60974e6cc3e81f1dff6772b382fd198e236"]
["end","41f1865f0eda647b",4,"ok",3465,null]
');
INSERT INTO audit VALUES (6, 1799090056028, '0c2f2ddef62dfe8e50f11d2840a15b44f4f7a484b23a785c64b230b5a36604e0', '["link",4,0,"63b7ce4b0e68979be8bd03a52b61e16c"]
["start","f90080bda092d945",1799090056028,"ada","key:e7f469ad",{"name":"trunkline","version":"0.1.0"},"tool","notes","notes__read_file",null,null,12,{"path":"a"}]
');
INSERT INTO audit VALUES (7, 1799090056055, 'e0444ff5d1767942e98f0f4b2e07c8a822810379cecebb0c4828d87076e29b80', '["link",4,6,"0c2f2ddef62dfe8e50f11d2840a15b44f4f7a484b23a785c64b230b5a36604e0"]
["end","f90080bda092d945",6,"ok",21646,null]
');
INSERT INTO audit_indexed VALUES (0);
INSERT INTO audit_log VALUES (4, 0, '');
INSERT INTO audit_writers VALUES (1, 1, '11c87a68a32326672dbd7af52b7c7a5fc5140103487b554201a1223e1731064d');
INSERT INTO audit_writers VALUES (2, 3, '55c15086a997874b1875a994d12863cefbe65454e011c4defb9436b3da0bc874');
INSERT INTO audit_writers VALUES (3, 5, 'f39146c947bcc57ad9e3ce4eb9e00e20ccc1068db63d9dc5aac1a97ab3b8f057');
INSERT INTO audit_writers VALUES (4, 7, 'e0444ff5d1767942e98f0f4b2e07c8a822810379cecebb0c4828d87076e29b80');
INSERT INTO blocks VALUES ('tool', 'notes__delete*', 'risky', 'local', 1799090054787);
INSERT INTO key_changes VALUES (1);
INSERT INTO keys VALUES ('ada', '\xe7f469ad3be0a185b793a0dfc1e2f1ed302df9e5f263a628a36a468b264b11d8', 'dev', 0, 1799090054609, NULL);
INSERT INTO own_token VALUES (1, '7De_6ovoWv1m5QaIA5vf-TlUqxRSaSzeiu3w3L3HO5Mc1MiFPschxyDiPqdoK20XQWcRclbOgKB3LLmSrJhpb8e9TGLsylNSHppejKIt6DsN3BGgc12oLUCVZfqvMuNmFUsDMXQV-pt5TFJkF3xAFFDDSwRLz8ZXvK5KbsdfvvcQ3IwUupEptCbTq2qG0g');
INSERT INTO secret_in_use VALUES (1, 'rvQM-3paQ3epEfYzzSzbMZ8Ron25eu8Rsg496f9k4tO2moOE0Jpg1KgZkoqRMm-pW-M_mcghU-a7pWpTemBpxu6G01Yei0Wl0ix7lQ');
INSERT INTO versions VALUES ('leases', 1);
INSERT INTO versions VALUES ('secret', 1);
INSERT INTO versions VALUES ('keys', 1);
INSERT INTO versions VALUES ('accounts', 1);
INSERT INTO versions VALUES ('audit', 1);
INSERT INTO versions VALUES ('audit writers', 1);
INSERT INTO versions VALUES ('blocks', 1);
INSERT INTO versions VALUES ('approvals', 1);
INSERT INTO versions VALUES ('undo whereabouts', 1);
INSERT INTO versions VALUES ('limits', 1);
INSERT INTO versions VALUES ('kept_results', 1);
INSERT INTO versions VALUES ('returned_uris', 1);
INSERT INTO versions VALUES ('own token', 1);
INSERT INTO versions VALUES ('fleet', 2);
SELECT pg_catalog.setval('audit_ids', 7, true);
ALTER TABLE ONLY accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY (user_name, place);
ALTER TABLE ONLY approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY audit_late
    ADD CONSTRAINT audit_late_pkey PRIMARY KEY (started, ended);
ALTER TABLE ONLY audit_minutes
    ADD CONSTRAINT audit_minutes_pkey PRIMARY KEY (minute);
ALTER TABLE ONLY audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY audit_terms
    ADD CONSTRAINT audit_terms_pkey PRIMARY KEY (term, batch);
ALTER TABLE ONLY audit_writers
    ADD CONSTRAINT audit_writers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY blocks
    ADD CONSTRAINT blocks_pkey PRIMARY KEY (kind, name);
ALTER TABLE ONLY homes
    ADD CONSTRAINT homes_pkey PRIMARY KEY (key);
ALTER TABLE ONLY kept_parts
    ADD CONSTRAINT kept_parts_pkey PRIMARY KEY (result, start);
ALTER TABLE ONLY kept_results
    ADD CONSTRAINT kept_results_pkey PRIMARY KEY (id);
ALTER TABLE ONLY keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (name);
ALTER TABLE ONLY leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (name);
ALTER TABLE ONLY limit_scopes
    ADD CONSTRAINT limit_scopes_pkey PRIMARY KEY (scope);
ALTER TABLE ONLY limit_slots
    ADD CONSTRAINT limit_slots_pkey PRIMARY KEY (id, scope);
ALTER TABLE ONLY nodes
    ADD CONSTRAINT nodes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY own_token
    ADD CONSTRAINT own_token_pkey PRIMARY KEY (id);
ALTER TABLE ONLY returned_uris
    ADD CONSTRAINT returned_uris_pkey PRIMARY KEY (key);
ALTER TABLE ONLY secret_in_use
    ADD CONSTRAINT secret_in_use_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (key);
ALTER TABLE ONLY sign_ins
    ADD CONSTRAINT sign_ins_id_key UNIQUE (id);
ALTER TABLE ONLY sign_ins
    ADD CONSTRAINT sign_ins_pkey PRIMARY KEY (slot);
ALTER TABLE ONLY spent_tickets
    ADD CONSTRAINT spent_tickets_pkey PRIMARY KEY (id);
ALTER TABLE ONLY undo_whereabouts
    ADD CONSTRAINT undo_whereabouts_pkey PRIMARY KEY (call);
ALTER TABLE ONLY versions
    ADD CONSTRAINT versions_pkey PRIMARY KEY (component);
CREATE INDEX accounts_by_change ON accounts USING btree (changed);
CREATE INDEX homes_by_node ON homes USING btree (node);
CREATE INDEX kept_results_by_expiry ON kept_results USING btree (expires);
CREATE INDEX kept_results_by_user ON kept_results USING btree (who, expires);
CREATE INDEX limit_slots_by_scope ON limit_slots USING btree (scope);
CREATE INDEX returned_uris_by_user ON returned_uris USING btree (who, "time");
CREATE INDEX sessions_by_node ON sessions USING btree (node);
CREATE INDEX sign_ins_by_expiry ON sign_ins USING btree (expires);
CREATE INDEX spent_tickets_by_expiry ON spent_tickets USING btree (expires);
CREATE INDEX undo_whereabouts_by_expiry ON undo_whereabouts USING btree (expires);
ALTER TABLE ONLY homes
    ADD CONSTRAINT homes_node_fkey FOREIGN KEY (node) REFERENCES nodes(id) ON DELETE CASCADE;
ALTER TABLE ONLY kept_parts
    ADD CONSTRAINT kept_parts_result_fkey FOREIGN KEY (result) REFERENCES kept_results(id) ON DELETE CASCADE;
ALTER TABLE ONLY sessions
    ADD CONSTRAINT sessions_node_fkey FOREIGN KEY (node) REFERENCES nodes(id) ON DELETE SET NULL;
