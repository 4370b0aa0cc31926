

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

CREATE FUNCTION writegate.read_entries(keys text[]) RETURNS SETOF writegate.entries
    LANGUAGE plpgsql
    SET lock_timeout TO '1500'
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
  PERFORM "writegate".lock_keys(keys, true);
  RETURN QUERY SELECT * FROM "writegate".entries WHERE key = ANY (keys) AND expires_at > (date_part('epoch', clock_timestamp()) * 1000);
END$$;

CREATE FUNCTION writegate.swap_entries(sizes integer[], deadlines double precision[], keys text[], expected text[], restarts boolean[], revisions text[], expiries double precision[], texts text[], bodies bytea[], sent bigint[], unknown_from double precision[], name_lists text[]) RETURNS TABLE(swap integer, key text, revision text, expires_at double precision, value text, body bytea)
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

CREATE TABLE writegate.writegate_format (
    version integer
);

INSERT INTO writegate.entries VALUES (1833166855794, NULL, NULL, 1, 'g:2071da50796e9214f129eeb7df50f1ae', 'jioA5vm_7pra0', NULL, '{"preset":"strict","upstream":"http://api.invalid","defaults":{},"routes":[{"match":"POST /tickets"},{"match":"POST /graphql","protocol":"graphql"},{"match":"POST /mcp","preset":"strict","protocol":"mcp"}]}', NULL);
INSERT INTO writegate.entries VALUES (4952206854414.001, 1798606854386001, NULL, 1, 'w:8dbb9495f01aeeb7a8b1ef911735b2c5', 'jioA5vm_7pra2.1', '{382697244,-1737899372,201907156}', '{"state":"applied","since":1798606854414.001,"id":"\"key_1\"","created":["/api-keys/key_1"],"seal":"caller","requestId":"K-sealed","minted":false,"contentKey":"wg1:d93b380d5fc673504b2d7c56fb83dc8eabc03ba3c988152d1c31d88b97b9a70c","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","resource":"/api-keys","claim":"jioA5vm_7pra2","sentAt":1798606854386.001,"headers":"","rules":"8efba0b5"}', '\xfd83f6e9e67dca0258e85cb990bae44c096634f09368021ee8c3218d298f7ea43330e5965304bffff783bd4640ea0152eb67d20264ba9a84fbe1ae12e02a08910610858f593b540ee798b2946b8f8846eacc7116aa938885fcc01d2ac17a4144db5eb2603a5640dd65dc375fba79af805a46360b8164cd04219362dabca96e443b885917ddbfc8ed518fba7b490f29a2deda589f6d36ebfaa354c5a78efa4e00c06523bca55111fd0d1941f2fea62c4fcd0a16bda53c8a29250f0da53184b62b12cae1312d0196');
INSERT INTO writegate.entries VALUES (4952206854414.001, NULL, NULL, 1, 'c:03aa45095e08d009d805a67eb333f7c3', 'jioA5vm_7pra2.1', NULL, '{"writes":["w:8dbb9495f01aeeb7a8b1ef911735b2c5"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206854437.001, 1798606854428001, NULL, 1, 'w:b74f9ba4d58d7f44a0098deed94804d2', 'jioA5vm_7pra3.1', '{-1575121631,-1960743278,201907156}', '{"state":"applied","since":1798606854437.001,"id":"\"key_1\"","created":["/api-keys/key_1"],"seal":"request","requestId":"K-guest","minted":false,"contentKey":"wg1:0e78665ad3decc494a2a9b1d24a6dc7df1ea37e4e92902d3c3b5ec97f31e8a69","caller":"ff694d63f438d29124b7467c991c2307","operation":"POST","resource":"/api-keys","claim":"jioA5vm_7pra3","sentAt":1798606854428.001,"headers":"","rules":"8efba0b5"}', '\x3b5a10428eccd0882f7f5c3db9fcb5551bb81a7eadae450edf83e3269539949b8f8a541b87d2c92c71dc5c6241e47e838ae0d54619b10dec1521572e418f0ad0682bc52e40130f620ce7d9b4dce5456d872f5750db84dbd1ab16f983db9e7e6c50af6fb1ecf5d9bec168af7447d781c0b441ee00278b366f34a7a4ae8e0c1654ef47980ad24daf4fafbb1aeac8a9ee186766e0ef540856269af71acf61a3a79386fa1f0ba91bd5bb99edc681ac1f24318fa54ce1a0f18f55f34e6ea9bb3d1496ebcc82264a7ba0');
INSERT INTO writegate.entries VALUES (4952206854437.001, NULL, NULL, 1, 'c:d5173fd119eddc34252ef6031b7c6239', 'jioA5vm_7pra3.1', NULL, '{"writes":["w:b74f9ba4d58d7f44a0098deed94804d2"]}', NULL);
INSERT INTO writegate.entries VALUES (4952207214446.001, NULL, NULL, 1, 'w:2672ab45ae96478f97de444f6cf5cfd6', 'jioA5vm_7pra4', NULL, '{"state":"alias","of":"w:87e1a358937afeaf9fa854a3b8b60458","contentKey":"wg1:1118a174a9690a64b74f9dafca1cf50fbb9d672acf6eb9e1d2c0a0a9ccef44e2"}', NULL);
INSERT INTO writegate.entries VALUES (4952206854452.001, 1798606854446001, NULL, 1, 'w:87e1a358937afeaf9fa854a3b8b60458', 'jioA5vm_7pra4.1', '{-1491695092,-1424578682,-2048660480}', '{"state":"applied","since":1798606854452.001,"id":"\"note_1\"","created":["/notes/note_1"],"response":{"status":201,"headers":["Content-Type","application/json","Content-Length","15","Date","Wed, 30 Dec 2026 05:00:54 GMT"]},"requestId":"K-session","minted":false,"contentKey":"wg1:1118a174a9690a64b74f9dafca1cf50fbb9d672acf6eb9e1d2c0a0a9ccef44e2","caller":"076e7d071f54792611766abd2e9dc062","operation":"POST","resource":"/notes","claim":"jioA5vm_7pra4","sentAt":1798606854446.001,"headers":"","rules":"8efba0b5"}', '\x7b226964223a226e6f74655f31227d');
INSERT INTO writegate.entries VALUES (4952206854452.001, NULL, NULL, 1, 'c:a0b0842a1b33650045dcb15c2cf1869d', 'jioA5vm_7pra4.1', NULL, '{"writes":["w:87e1a358937afeaf9fa854a3b8b60458"]}', NULL);
INSERT INTO writegate.entries VALUES (1833166856235.001, NULL, NULL, 1, 'g:ae4e8761296a2e8a99af344c0a584ba1', 'jFgDZ7uh49Dv0', NULL, '{"preset":"strict","upstream":"http://api.invalid","preserveHost":false,"defaults":{},"routes":[]}', NULL);
INSERT INTO writegate.entries VALUES (4952206854755.001, 1798606854749001, NULL, 1, 'w:9b537f5771b89b761a23c8321d2b2579', 'jFgDZ7uh49Dv2.1', '{-759212483,1603459493,1891712560}', '{"state":"applied","since":1798606854755.001,"id":"\"re_41\"","created":[],"response":{"status":200,"headers":["Content-Type","application/json","Content-Length","14"]},"requestId":"job-41","minted":false,"contentKey":"wg1:ac7ae38aa8e9d1241eda0142d902ad832fb31cc24126702946b38c554beab9f5","caller":"e0ede9333dfe4b60d09de333c810fb40","operation":"POST","action":"refund","resource":"/refund","claim":"jFgDZ7uh49Dv2","sentAt":1798606854749.001,"headers":"","rules":"8efba0b5"}', '\x7b226964223a2272655f3431227d');
INSERT INTO writegate.entries VALUES (4952206854755.001, NULL, NULL, 1, 'c:d75a97ec228b016dcf54b93972604caf', 'jFgDZ7uh49Dv2.1', NULL, '{"writes":["w:9b537f5771b89b761a23c8321d2b2579"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206854762.001, 1798606854759001, NULL, 1, 'w:4f2f191eadcc43ebf6a30b2024aa9909', 'jFgDZ7uh49Dv3.1', '{-1082522830,-1697711337}', '{"state":"applied","since":1798606854762.001,"created":[],"response":{"status":200,"headers":["Content-Type","application/json","Content-Length","6"]},"requestId":"a0715c5e-3b2f-4940-a5db-2580f6048506","minted":true,"contentKey":"wg1:f7bcef3ffe5ef82072e36240a761e2ef5affc4df32f279d665743f292d2a8fd5","caller":"2278c80905ba26a55687b7cdb8ba7b9a","operation":"POST","action":"send mail","resource":"/send%20mail","claim":"jFgDZ7uh49Dv3","sentAt":1798606854759.001,"headers":"","rules":"8efba0b5"}', '\x2273656e7422');
INSERT INTO writegate.entries VALUES (4952206854762.001, NULL, NULL, 1, 'c:a85a46c4c325c1552a8789667affb701', 'jFgDZ7uh49Dv3.1', NULL, '{"writes":["w:4f2f191eadcc43ebf6a30b2024aa9909"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206854767.002, 1798606854765001, NULL, 1, 'w:5b9dae7332b223e5ee9740e9918719b1', 'jFgDZ7uh49Dv4.1', '{2030201243,-125949845}', '{"state":"applied","since":1798606854767.002,"created":[],"response":{"status":200,"headers":["Content-Type","application/json","Content-Length","0"]},"requestId":"7","minted":false,"contentKey":"wg1:ebb71accc1936bfeee70df0a02220bc17bf82d0da6fe4ec807ac2b540cacdb40","caller":"2278c80905ba26a55687b7cdb8ba7b9a","operation":"POST","action":"upload","resource":"/upload","claim":"jFgDZ7uh49Dv4","sentAt":1798606854765.001,"headers":"","rules":"8efba0b5"}', '\x');
INSERT INTO writegate.entries VALUES (4952206854767.002, NULL, NULL, 1, 'c:2554ca0d9e63bc834c8dd4ba984a5779', 'jFgDZ7uh49Dv4.1', NULL, '{"writes":["w:5b9dae7332b223e5ee9740e9918719b1"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206854772.001, 1798606854770001, NULL, 1, 'w:2c0f3e52cf6c51f4193d4830953cd07b', 'jFgDZ7uh49Dv5.1', '{1398386194,-546639070,201907156}', '{"state":"applied","since":1798606854772.001,"id":"\"key_1\"","created":[],"seal":"request","requestId":"job-42","minted":false,"contentKey":"wg1:cdc639603daadaf7b730f8e80610d55beb727bc72b0be0ca284ef9f485ab9c89","caller":"2278c80905ba26a55687b7cdb8ba7b9a","operation":"POST","action":"rotate","resource":"/rotate","claim":"jFgDZ7uh49Dv5","sentAt":1798606854770.001,"headers":"","rules":"8efba0b5"}', '\xf0ea8dc1ac71edcba8c3bbbc63a77239fb871acb2c1dbc02990f2aeb62bc400ccb84648e81d7454400cfff52ec8d9fb6ed21ddb117d910d5c38b8bd1b39cba026dea78c569d0f041d4260088c108b48581949ee24d63656d476276c6d12d848b3b48d5bba05f7e87872b291893ce074d66d6f3f8afb596d47335d7ef8671aebf1c0f5e278c9be29c31b3382e1df9a360e370ee3cdfe733343e900d63e733b735');
INSERT INTO writegate.entries VALUES (4952206854772.001, NULL, NULL, 1, 'c:34fe906ff94eae1ebe092b8242f40332', 'jFgDZ7uh49Dv5.1', NULL, '{"writes":["w:2c0f3e52cf6c51f4193d4830953cd07b"]}', NULL);
INSERT INTO writegate.entries VALUES (8105807214775.002, NULL, NULL, 1, 'c:cc399bc3d972187f445733cf265d4f81', 'jFgDZ7uh49Dv6', NULL, '{"writes":["w:efdbeb47c19692e2d6d932c76d6cf7d3"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206854778.001, 1798606854775002, 1798606854778.001, 1, 'w:efdbeb47c19692e2d6d932c76d6cf7d3', 'jFgDZ7uh49Dv6.1', '{1498791917,1669313014}', '{"state":"unknown","since":1798606854778.001,"layer":"upstream","cause":"status 500","requestId":"job-43","minted":false,"contentKey":"wg1:6a7fe5421d21012da5f5369e855d278d939cbf17a7101b689bd8e73cd994b992","caller":"2278c80905ba26a55687b7cdb8ba7b9a","operation":"POST","action":"refund","resource":"/refund","claim":"jFgDZ7uh49Dv6","sentAt":1798606854775.002,"headers":"","rules":"8efba0b5"}', NULL);
INSERT INTO writegate.entries VALUES (1833166856822.001, NULL, NULL, 1, 'g:7ae294e534cb1177ecc353dbfd9eefd5', '6yCxstSUx61j0', NULL, '{"api":"node 5cbb4896f509e8a75b9af27b8d745045","preset":"strict","upstream":"http://api.invalid","defaults":{"protocol":"mcp"},"routes":[]}', NULL);
INSERT INTO writegate.entries VALUES (4952210755362.001, NULL, NULL, 1, 'w:3ae1fd561c52eaee812b21c25d6f07b1', '6yCxstSUx61j2', NULL, '{"state":"alias","of":"w:a05b108e7009f1257ad687737b341249","contentKey":"wg1:fb71b3f8ce99f73a959c9603d7eb2159bf60adc5b461a26dc3d57e1fde893299"}', NULL);
INSERT INTO writegate.entries VALUES (4952210755365.002, NULL, NULL, 1, 'w:71c2184719c899dab563b9e6f149ee0c', '6yCxstSUx61j3', NULL, '{"state":"alias","of":"w:5a775701521f40b231c651688d157cd5","contentKey":"wg1:231fed658e5baa866cf12377c0287daf108c6100106f8444af34153ebfad4eea"}', NULL);
INSERT INTO writegate.entries VALUES (8105810755365.002, NULL, NULL, 1, 'c:12a2e54a3b274ead8f88800c929565bd', '6yCxstSUx61j3', NULL, '{"writes":["w:5a775701521f40b231c651688d157cd5"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206855377.001, 1798606855362001, NULL, 1, 'w:a05b108e7009f1257ad687737b341249', '6yCxstSUx61j2.1', '{1988223619,-453252525}', '{"state":"applied","since":1798606855377.001,"created":[],"response":{"status":200,"headers":["Content-Type","application/json"]},"requestId":"a841244e-7a71-4b48-b033-dabaa9571cb5","minted":true,"contentKey":"wg1:fb71b3f8ce99f73a959c9603d7eb2159bf60adc5b461a26dc3d57e1fde893299","caller":"985efee833bd036795ca53d792def7a7","operation":"POST","action":"refund","resource":"/","claim":"6yCxstSUx61j2","sentAt":1798606855362.001,"headers":"","rules":"4cb7cf7e","session":"692fbb5f2d9dfc54c6694f6f53a6255d"}', '\x7b226a736f6e727063223a22322e30222c226964223a302c22726573756c74223a7b22636f6e74656e74223a5b7b2274797065223a2274657874222c2274657874223a2252616e20726566756e64227d5d2c2269734572726f72223a66616c73657d7d');
INSERT INTO writegate.entries VALUES (4952206855377.001, NULL, NULL, 1, 'c:80a22f7d504f26e20983945ae2d2417e', '6yCxstSUx61j2.1', NULL, '{"writes":["w:a05b108e7009f1257ad687737b341249"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206855382.001, 1798606855365002, 1798606855382.001, 1, 'w:5a775701521f40b231c651688d157cd5', '6yCxstSUx61j3.1', '{-36688765,2100212014}', '{"state":"unknown","since":1798606855382.001,"layer":"upstream","cause":"isError","response":{"status":200,"headers":["Content-Type","application/json"]},"requestId":"f8fff29c-9903-4f0d-8676-627d3ea06c85","minted":true,"contentKey":"wg1:231fed658e5baa866cf12377c0287daf108c6100106f8444af34153ebfad4eea","caller":"985efee833bd036795ca53d792def7a7","operation":"POST","action":"subscribe","resource":"/","claim":"6yCxstSUx61j3","sentAt":1798606855365.002,"headers":"","rules":"4cb7cf7e","session":"692fbb5f2d9dfc54c6694f6f53a6255d"}', '\x7b226572726f72223a7b226d657373616765223a2252616e20737562736372696265227d7d');
INSERT INTO writegate.entries VALUES (4952206855382.001, NULL, NULL, 1, 'm:692fbb5f2d9dfc54c6694f6f53a6255d', '6yCxstSUx61j3.1', NULL, '{"at":1798606855382.001}', NULL);
INSERT INTO writegate.entries VALUES (1833166856908.001, NULL, NULL, 1, 'g:all', '6yCxstSUx61j4', NULL, '[{"id":"7ae294e534cb1177ecc353dbfd9eefd5","api":"node 5cbb4896f509e8a75b9af27b8d745045","upstream":"a044ebf716aa70a9612644018bce0ec8","shownUpstream":"http://stdio.invalid/","callers":"a30891ce076d469c0da0428ce7da9aef","retention":3153600000000,"seenAt":1798606855408},{"id":"ae4e8761296a2e8a99af344c0a584ba1","upstream":"4f4babb7016cdc0960ea84d742886f43","shownUpstream":"http://in-process.invalid/","callers":"a30891ce076d469c0da0428ce7da9aef","retention":3153600000000,"seenAt":1798606854780},{"id":"2071da50796e9214f129eeb7df50f1ae","upstream":"76df5b76983039670fc146979d98ea69","shownUpstream":"http://127.0.0.1:33555/","callers":"a30891ce076d469c0da0428ce7da9aef","retention":3153600000000,"seenAt":1798606854462}]', NULL);

INSERT INTO writegate.writegate_format VALUES (1);

ALTER TABLE ONLY writegate.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (key);

CREATE INDEX entries_by_expiry ON writegate.entries USING btree (expires_at);

CREATE INDEX unsettled_writes ON writegate.entries USING btree (sent_at) WHERE (unknown_at IS NOT NULL);

CREATE INDEX writes_by_name ON writegate.entries USING gin (names) WITH (fastupdate=off) WHERE (names IS NOT NULL);

CREATE INDEX writes_by_time ON writegate.entries USING btree (sent_at) WHERE (sent_at IS NOT NULL);

