

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA writegate;

CREATE FUNCTION writegate.change_entries(sizes integer[], deadlines double precision[], keys text[], expected text[], restarts boolean[], revisions text[], expiries double precision[], texts text[], bodies bytea[], sent bigint[], unknown_from double precision[], name_lists text[]) RETURNS TABLE(swap integer, key text, revision text, expires_at double precision, value text, body bytea)
    LANGUAGE plpgsql
    SET lock_timeout TO '1500'
    SET enable_seqscan TO 'off'
    AS $$
#variable_conflict use_column
DECLARE
  head integer;
  tail integer := 0;
  moment float8;
BEGIN
  PERFORM "writegate".lock_keys(keys, false);
  moment := (date_part('epoch', clock_timestamp()) * 1000);
  <<swaps>>
  FOR n IN 1 .. cardinality(sizes) LOOP
    head := tail + 1;
    tail := tail + sizes[n];
    swap := n - 1;
    IF moment > deadlines[n] THEN
      key := NULL; revision := NULL; value := NULL; body := NULL;
      RETURN NEXT;
      CONTINUE;
    END IF;
    FOR i IN head .. tail LOOP
      CONTINUE WHEN expected[i] = '*';
      SELECT e.revision, e.expires_at, e.value, e.body INTO revision, expires_at, value, body
        FROM "writegate".entries e WHERE e.key = keys[i] AND e.expires_at > moment;
      IF revision IS DISTINCT FROM expected[i] THEN
        key := keys[i];
        RETURN NEXT;
        CONTINUE swaps;
      END IF;
    END LOOP;
    FOR i IN head .. tail LOOP
      IF revisions[i] IS NULL THEN
        DELETE FROM "writegate".entries e WHERE e.key = keys[i];
      ELSE
        INSERT INTO "writegate".entries AS e
          VALUES (expiries[i], sent[i], unknown_from[i], 1, keys[i], revisions[i], name_lists[i]::integer[], texts[i], bodies[i])
          ON CONFLICT (key) DO UPDATE SET
            expires_at = excluded.expires_at, sent_at = excluded.sent_at, unknown_at = excluded.unknown_at,
            revision = excluded.revision, names = excluded.names, value = excluded.value, body = excluded.body,
            tally = CASE WHEN restarts[i] OR e.expires_at <= moment THEN 1 ELSE e.tally END;
      END IF;
    END LOOP;
  END LOOP;
END$$;

CREATE FUNCTION writegate.count_requests(keys text[]) RETURNS TABLE(requests integer)
    LANGUAGE plpgsql
    SET lock_timeout TO '1500'
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
  PERFORM "writegate".lock_keys(keys, false);
  -- A count is for people, so a replay need not wait for the disk.
  SET LOCAL synchronous_commit = off;
  FOR i IN 1 .. cardinality(keys) LOOP
    UPDATE "writegate".entries SET tally = tally + 1 WHERE key = keys[i] AND expires_at > (date_part('epoch', clock_timestamp()) * 1000)
      RETURNING tally INTO requests;
    RETURN NEXT;
  END LOOP;
END$$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE writegate.entries (
    expires_at double precision NOT NULL,
    sent_at bigint,
    unknown_at double precision,
    tally integer NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    revision text NOT NULL,
    names integer[],
    value text NOT NULL,
    body bytea
)
WITH (autovacuum_vacuum_scale_factor='0.02');

CREATE FUNCTION writegate.get_entries(keys text[]) RETURNS SETOF writegate.entries
    LANGUAGE plpgsql
    SET lock_timeout TO '1500'
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
  PERFORM "writegate".lock_keys(keys, true);
  RETURN QUERY SELECT * FROM "writegate".entries WHERE key = ANY (keys) AND expires_at > (date_part('epoch', clock_timestamp()) * 1000);
END$$;

CREATE FUNCTION writegate.lock_keys(keys text[], shared boolean) RETURNS void
    LANGUAGE plpgsql
    SET lock_timeout TO '1500'
    SET enable_seqscan TO 'off'
    AS $$
DECLARE id bigint;
BEGIN
  -- At any other level, a statement would not see what was committed while it waited.
  IF current_setting('transaction_isolation') <> 'read committed' THEN
    RAISE 'transactions must be read committed. Set default_transaction_isolation for the gateway''s role';
  END IF;
  IF pg_is_in_recovery() THEN
    RAISE 'the server is a standby' USING ERRCODE = 'read_only_sql_transaction';
  END IF;
  -- All take them in one order, so none deadlock.
  FOR id IN SELECT DISTINCT hashtextextended('"writegate"' || key, 0) FROM unnest(keys) key ORDER BY 1 LOOP
    IF shared THEN PERFORM pg_advisory_xact_lock_shared(id); ELSE PERFORM pg_advisory_xact_lock(id); END IF;
  END LOOP;
END$$;

CREATE TABLE writegate.writegate_format (
    version integer
);

INSERT INTO writegate.entries VALUES (1833277799630, NULL, NULL, 1, 'g:ffc02c6b89d0f4a9e910ae85b54515b4', 'CDDM8aqFOzRF1', NULL, '{"version":2,"upstream":"http://api.invalid","defaults":{},"routes":[{"match":"POST /tickets"},{"match":"POST /graphql","protocol":"graphql"},{"match":"POST /mcp","preset":"strict","protocol":"mcp"}]}', NULL);
INSERT INTO writegate.entries VALUES (4952317799622, NULL, NULL, 1, 'g:secret', 'CDDM8aqFOzRF0', NULL, '{"secret":"KMYSvas7mkUaZL0AP1IUf_G3Ry2MeFGRU9GKNKEvzqQ"}', NULL);
INSERT INTO writegate.entries VALUES (4952317798321.001, 1798717798297002, NULL, 1, 'w:8dbb9495f01aeeb7a8b1ef911735b2c5', 'CDDM8aqFOzRF3.1', '{382697244,-1737899372,201907156}', '["K-sealed","wg1:d93b380d5fc673504b2d7c56fb83dc8eabc03ba3c988152d1c31d88b97b9a70c","a4a49282d8f23a3039bd48dbf621dfb0","POST","/api-keys","CDDM8aqFOzRF3",1798717798297.002,"2e6def7f",{},"applied",1798717798321.001,"\"key_1\"",null,{"seal":"caller"}]', '\xda677820cbad9d4f91d7411134f1a795a33d0de872707e9e097a2fea7a6de483020810f6ea5c86dd379b5b5ecce41f54fca1b62cb6af72f922e50303292b0de695e451134a05a8a336ce587f02d309f5dc68323855f697a20ef8fc4d2b8d051ad0d46f1e9a7185e1c48ffba640771f64d9eb62a69d0a200abcb371f9c6f449f1813e481ad24742f59c431618f63bcbafec4df71813f4b0e122db18cd3c6524e13e32515b8710b0487dec4b1ad86ee356abf002b6fe5b3497861bc67dc2d743b28282bca659bfcd');
INSERT INTO writegate.entries VALUES (4952317798321.001, NULL, NULL, 1, 'c:03aa45095e08d009d805a67eb333f7c3', 'CDDM8aqFOzRF3.1', NULL, '{"writes":["w:8dbb9495f01aeeb7a8b1ef911735b2c5"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317798358.001, 1798717798346002, NULL, 1, 'w:b74f9ba4d58d7f44a0098deed94804d2', 'CDDM8aqFOzRF4.1', '{-1575121631,-1960743278,201907156}', '["K-guest","wg1:0e78665ad3decc494a2a9b1d24a6dc7df1ea37e4e92902d3c3b5ec97f31e8a69","ff694d63f438d29124b7467c991c2307","POST","/api-keys","CDDM8aqFOzRF4",1798717798346.002,"2e6def7f",{},"applied",1798717798358.001,"\"key_1\"",null,{"seal":"request"}]', '\x4263576ae9e0fccdd41063e49b28feec6af09287af3497e387a60d4937983d24cafe7bcf47b9797ad7a382781ab53339b4c7440ab439d5f56aa62a29b492167d875c2b51ec4501a3c2626f6060f48a9945bf19259bbe4180e367a2e786d0ce24dff40b2952ac01bd32faf11feb65505bd5c4420e057fe2f3a6c7af058ee6d4cd183209e440a3cbb2a7a0d97e0e5ed443508d286c87bc03fb632d10ec214532385654eba1570a8419265552877afc50ba49807b9b92e894c27f9bd3d3ce04f9fd94b069c2e3662f');
INSERT INTO writegate.entries VALUES (4952317798358.001, NULL, NULL, 1, 'c:d5173fd119eddc34252ef6031b7c6239', 'CDDM8aqFOzRF4.1', NULL, '{"writes":["w:b74f9ba4d58d7f44a0098deed94804d2"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317798376.001, 1798717798370002, NULL, 1, 'w:87e1a358937afeaf9fa854a3b8b60458', 'CDDM8aqFOzRF5.1', '{-1491695092,-1424578682,-2048660480}', '["K-session","wg1:1118a174a9690a64b74f9dafca1cf50fbb9d672acf6eb9e1d2c0a0a9ccef44e2","076e7d071f54792611766abd2e9dc062","POST","/notes","CDDM8aqFOzRF5",1798717798370.002,"2e6def7f",{},"applied",1798717798376.001,"\"note_1\"",{"status":201,"headers":["Content-Type","application/json","Content-Length","15","Date","Thu, 31 Dec 2026 11:49:58 GMT"]},{}]', '\x7b226964223a226e6f74655f31227d');
INSERT INTO writegate.entries VALUES (4952317798376.001, NULL, NULL, 1, 'c:a0b0842a1b33650045dcb15c2cf1869d', 'CDDM8aqFOzRF5.1', NULL, '{"writes":["w:87e1a358937afeaf9fa854a3b8b60458"]}', NULL);
INSERT INTO writegate.entries VALUES (1833277800063.001, NULL, NULL, 1, 'g:b01765bf6fba7f3aca6d7a76ca0cc04a', 'nYP8IS7sUkVf1', NULL, '{"version":2,"upstream":"http://api.invalid","preserveHost":false,"defaults":{},"routes":[]}', NULL);
INSERT INTO writegate.entries VALUES (4952317798571.003, 1798717798569003, NULL, 1, 'w:9b537f5771b89b761a23c8321d2b2579', 'nYP8IS7sUkVf3.1', '{-759212483,1596639558,1891712560}', '["job-41","wg1:5c6b45e5f6c24d2f3b071df2f6f600c7cf0fd13fe071feeb52f76e31769df00d","e0ede9333dfe4b60d09de333c810fb40","POST","/refund","nYP8IS7sUkVf3",1798717798569.003,"2e6def7ff",{"action":"refund","localId":true},"applied",1798717798571.003,"\"re_41\"",{},{}]', '\x7b226964223a2272655f3431227d');
INSERT INTO writegate.entries VALUES (4952317798571.003, NULL, NULL, 1, 'c:2bd12d6ff10d282386105b2ec1049c4a', 'nYP8IS7sUkVf3.1', NULL, '{"writes":["w:9b537f5771b89b761a23c8321d2b2579"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317798574.003, 1798717798573003, NULL, 1, 'w:2584b7d8cd318867f2e8d619a78434d1', 'nYP8IS7sUkVf4.1', '{1361142816,1313110566}', '["d4a44db3-5fb6-436a-8afa-396a7eed18e0","wg1:04100234459740b939cc08c137908e5a8bc390da216995f01e0c3b93bb42e8e6","2278c80905ba26a55687b7cdb8ba7b9a","POST","/send%20mail","nYP8IS7sUkVf4",1798717798573.003,"2e6def7ff",{"minted":true,"action":"send mail"},"applied",1798717798574.003,null,{},{}]', '\x2273656e7422');
INSERT INTO writegate.entries VALUES (4952317798574.003, NULL, NULL, 1, 'c:d35d569c336f1bef9ad7c7bb068057dc', 'nYP8IS7sUkVf4.1', NULL, '{"writes":["w:2584b7d8cd318867f2e8d619a78434d1"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317798576.003, 1798717798575003, NULL, 1, 'w:5b9dae7332b223e5ee9740e9918719b1', 'nYP8IS7sUkVf5.1', '{2030201243,-125949845}', '["7","wg1:ebb71accc1936bfeee70df0a02220bc17bf82d0da6fe4ec807ac2b540cacdb40","2278c80905ba26a55687b7cdb8ba7b9a","POST","/upload","nYP8IS7sUkVf5",1798717798575.003,"2e6def7ff",{"action":"upload","localId":true},"applied",1798717798576.003,null,{},{}]', '\x');
INSERT INTO writegate.entries VALUES (4952317798576.003, NULL, NULL, 1, 'c:2554ca0d9e63bc834c8dd4ba984a5779', 'nYP8IS7sUkVf5.1', NULL, '{"writes":["w:5b9dae7332b223e5ee9740e9918719b1"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317798579.001, 1798717798577003, NULL, 1, 'w:2c0f3e52cf6c51f4193d4830953cd07b', 'nYP8IS7sUkVf6.1', '{1398386194,-546639070,201907156}', '["job-42","wg1:cdc639603daadaf7b730f8e80610d55beb727bc72b0be0ca284ef9f485ab9c89","2278c80905ba26a55687b7cdb8ba7b9a","POST","/rotate","nYP8IS7sUkVf6",1798717798577.003,"2e6def7ff",{"action":"rotate","localId":true},"applied",1798717798579.001,"\"key_1\"",null,{"seal":"request"}]', '\xafc19ee6a22a80d909f3e757bc806413b76ed6f5ef98aaef4c98073745b75ff3bae1b51d9133a6909981523bcfd1550fe3098b0958910c1f750cab73df2d3aec598180156f49a9402d37064a85264258');
INSERT INTO writegate.entries VALUES (4952317798579.001, NULL, NULL, 1, 'c:34fe906ff94eae1ebe092b8242f40332', 'nYP8IS7sUkVf6.1', NULL, '{"writes":["w:2c0f3e52cf6c51f4193d4830953cd07b"]}', NULL);
INSERT INTO writegate.entries VALUES (8105918158580.003, NULL, NULL, 1, 'c:cc399bc3d972187f445733cf265d4f81', 'nYP8IS7sUkVf7', NULL, '{"writes":["w:efdbeb47c19692e2d6d932c76d6cf7d3"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317798581.001, 1798717798580003, 1798717798581.001, 1, 'w:efdbeb47c19692e2d6d932c76d6cf7d3', 'nYP8IS7sUkVf7.1', '{1498791917,1669313014}', '["job-43","wg1:6a7fe5421d21012da5f5369e855d278d939cbf17a7101b689bd8e73cd994b992","2278c80905ba26a55687b7cdb8ba7b9a","POST","/refund","nYP8IS7sUkVf7",1798717798580.003,"2e6def7ff",{"action":"refund","localId":true},"unknown",1798717798581.001,null,null,{"layer":"upstream","cause":"the function threw"}]', NULL);
INSERT INTO writegate.entries VALUES (1833277800506.001, NULL, NULL, 1, 'g:ff43a1381ea26e975953d0a19a4dfa1f', 'oXqLAy_XGgQh1', NULL, '{"version":2,"api":"node 5cbb4896f509e8a75b9af27b8d745045","preset":"strict","upstream":"http://api.invalid","defaults":{"protocol":"mcp"},"routes":[]}', NULL);
INSERT INTO writegate.entries VALUES (8105921699041, NULL, NULL, 1, 'c:80a22f7d504f26e20983945ae2d2417e', 'oXqLAy_XGgQh3', NULL, '{"writes":["w:951c4af4ef656b941a84309dd53a6191"]}', NULL);
INSERT INTO writegate.entries VALUES (4952321699041, NULL, NULL, 1, 'c:630e0f5a8314a9705817b7781b955026', 'oXqLAy_XGgQh3', NULL, '{"writes":["w:951c4af4ef656b941a84309dd53a6191"]}', NULL);
INSERT INTO writegate.entries VALUES (1833277800581.001, NULL, NULL, 1, 'g:all', 'oXqLAy_XGgQh7', NULL, '[{"id":"ff43a1381ea26e975953d0a19a4dfa1f","api":"node 5cbb4896f509e8a75b9af27b8d745045","upstream":"a044ebf716aa70a9612644018bce0ec8","shownUpstream":"http://stdio.invalid/","retention":3153600000000,"seenAt":1798717799081},{"id":"b01765bf6fba7f3aca6d7a76ca0cc04a","upstream":"4f4babb7016cdc0960ea84d742886f43","shownUpstream":"http://in-process.invalid/","retention":3153600000000,"seenAt":1798717798590},{"id":"ffc02c6b89d0f4a9e910ae85b54515b4","upstream":"d3f545ebdf0c9b5b463b5aac0b78428e","shownUpstream":"http://127.0.0.1:44967/","retention":3153600000000,"seenAt":1798717798390}]', NULL);
INSERT INTO writegate.entries VALUES (8105921699042, NULL, NULL, 1, 'c:12a2e54a3b274ead8f88800c929565bd', 'oXqLAy_XGgQh4', NULL, '{"writes":["w:a537ccef21129462f40e7f31a880ef3e"]}', NULL);
INSERT INTO writegate.entries VALUES (4952321699042, NULL, NULL, 1, 'c:4bc7fbfe79bd8bca3a7e4d09e07c698e', 'oXqLAy_XGgQh4', NULL, '{"writes":["w:a537ccef21129462f40e7f31a880ef3e"]}', NULL);
INSERT INTO writegate.entries VALUES (8105921699047.002, NULL, NULL, 1, 'a:oXqLAy_XGgQh3:lost', 'oXqLAy_XGgQh5', NULL, '{"at":1798717799047.002}', NULL);
INSERT INTO writegate.entries VALUES (8105921699048, NULL, NULL, 1, 'a:oXqLAy_XGgQh4:lost', 'oXqLAy_XGgQh6', NULL, '{"at":1798717799048}', NULL);
INSERT INTO writegate.entries VALUES (8105917799057.001, 1798717799041000, NULL, 1, 'w:951c4af4ef656b941a84309dd53a6191', 'oXqLAy_XGgQh3.1', '{822057476,-453252525}', '["2fb62ad9-3bf3-497c-85b4-1ed7683964f0","wg1:fb71b3f8ce99f73a959c9603d7eb2159bf60adc5b461a26dc3d57e1fde893299","985efee833bd036795ca53d792def7a7","POST","/","oXqLAy_XGgQh3",1798717799041,"2cc37456",{"minted":true,"action":"refund","session":"7f5a0c5fdbb9d3ef1da481fe71c2ceae","call":{"server":"node","wording":{}}},"applied",1798717799057.001,null,{},{}]', '\x7b226a736f6e727063223a22322e30222c226964223a302c22726573756c74223a7b22636f6e74656e74223a5b7b2274797065223a2274657874222c2274657874223a2252616e20726566756e64227d5d2c2269734572726f72223a66616c73657d7d');
INSERT INTO writegate.entries VALUES (8105917799055, 1798717799042000, 1798717799055, 1, 'w:a537ccef21129462f40e7f31a880ef3e', 'oXqLAy_XGgQh4.1', '{1022096453,2100212014}', '["73f55175-8327-4a94-bb59-ec3d172d79da","wg1:231fed658e5baa866cf12377c0287daf108c6100106f8444af34153ebfad4eea","985efee833bd036795ca53d792def7a7","POST","/","oXqLAy_XGgQh4",1798717799042,"2cc37456",{"minted":true,"action":"subscribe","session":"7f5a0c5fdbb9d3ef1da481fe71c2ceae","call":{"server":"node","wording":{}}},"unknown",1798717799055,null,{},{"layer":"upstream","cause":"isError","error":"Ran subscribe"}]', '\x7b226572726f72223a7b226d657373616765223a2252616e20737562736372696265227d7d');
INSERT INTO writegate.entries VALUES (4952317799055, NULL, NULL, 1, 'm:7f5a0c5fdbb9d3ef1da481fe71c2ceae', 'oXqLAy_XGgQh4.1', NULL, '{"at":1798717799055}', NULL);

INSERT INTO writegate.writegate_format VALUES (2);

ALTER TABLE ONLY writegate.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (key);

CREATE INDEX entries_by_expiry ON writegate.entries USING btree (expires_at);

CREATE INDEX unsettled_writes ON writegate.entries USING btree (sent_at) WHERE (unknown_at IS NOT NULL);

CREATE INDEX writes_by_name ON writegate.entries USING gin (names) WITH (fastupdate=off) WHERE (names IS NOT NULL);

CREATE INDEX writes_by_time ON writegate.entries USING btree (sent_at) WHERE (sent_at IS NOT NULL);

