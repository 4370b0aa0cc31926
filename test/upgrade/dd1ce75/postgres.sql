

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

INSERT INTO writegate.entries VALUES (1801198849535, NULL, NULL, 1, 'n:1cc140b6c0db3021fbef8772d5b0da18', 'Y6c9wY_l46Th2', NULL, '{"id":"84adcd39-f159-4bf7-95b5-8b812942608b","readOnly":false,"structured":false,"closed":false}', NULL);
INSERT INTO writegate.entries VALUES (1801198849535.004, NULL, NULL, 1, 'n:dc0714586ff2280d038bec4cd8ed250b', 'Y6c9wY_l46Th3', NULL, '{"id":"d2cc5a75-df82-41d0-9ae3-03eec9ba0449","readOnly":true,"structured":false,"closed":false}', NULL);
INSERT INTO writegate.entries VALUES (4952206849575.001, 1798606849559000, NULL, 1, 'w:a8d6d8f9644111bec687b35a4a980e58', 'Y6c9wY_l46Th4.1', '{-646304455,-661870502,874492766}', '{"state":"applied","since":1798606849575.001,"id":"\"ord_1\"","created":["/orders/ord_1"],"response":{"status":201,"headers":["Content-Type","application/json","Content-Length","14","Location","/orders/ord_1","ETag","\"v1\"","Date","Wed, 30 Dec 2026 05:00:49 GMT"]},"requestId":"K-plain","minted":false,"contentKey":"wg1:437e0cf65433a49c20fbc0b7a26dee5195027f99044c6a6c1acc0c52b15bd203","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","resource":"/orders","claim":"Y6c9wY_l46Th4","sentAt":1798606849559,"headers":"","rules":"8efba0b5"}', '\x7b226964223a226f72645f31227d');
INSERT INTO writegate.entries VALUES (4952206849575.001, NULL, NULL, 1, 'c:9bb79999de3af5dd9903435560aeff32', 'Y6c9wY_l46Th4.1', NULL, '{"writes":["w:a8d6d8f9644111bec687b35a4a980e58"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849593.001, 1798606849587001, NULL, 1, 'w:4dd870c9d2b75cb5d6285ff664a430d6', 'Y6c9wY_l46Th5.1', '{-1345932370,142050434,-1279165300}', '{"state":"applied","since":1798606849593.001,"id":"\"ord_2\"","created":["/orders/ord_2"],"response":{"status":201,"headers":["Content-Type","application/json","Content-Length","14","Date","Wed, 30 Dec 2026 05:00:49 GMT"]},"requestId":"069bc980-0a94-4b9f-bb4f-8e21393b6e39","minted":true,"contentKey":"wg1:bdc144fec51170a82683504a6055fbbb189efc820b5a09cd436c515f953b55f4","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","resource":"/orders","claim":"Y6c9wY_l46Th5","sentAt":1798606849587.001,"headers":"","rules":"8efba0b5"}', '\x7b226964223a226f72645f32227d');
INSERT INTO writegate.entries VALUES (4952206849593.001, NULL, NULL, 1, 'c:1ff966657d142337f862dffebbb5c6bf', 'Y6c9wY_l46Th5.1', NULL, '{"writes":["w:4dd870c9d2b75cb5d6285ff664a430d6"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849608.001, 1798606849602001, NULL, 1, 'w:c781860f3d69fbe397fcbd49974c8bf3', 'Y6c9wY_l46Th6.1', '{-974257274,-761557656,-1581029438}', '{"state":"applied","since":1798606849608.001,"id":"9007199254740993","created":["/posts/9007199254740993"],"response":{"status":201,"headers":["Content-Type","application/json","Content-Length","23","Date","Wed, 30 Dec 2026 05:00:49 GMT"]},"requestId":"K-big","minted":false,"contentKey":"wg1:59bfcfc5f023fb658604b61cf0dec891aaebb117eefbc80509c6f8c707ee6578","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","resource":"/posts","claim":"Y6c9wY_l46Th6","sentAt":1798606849602.001,"headers":"","rules":"8efba0b5"}', '\x7b226964223a393030373139393235343734303939337d');
INSERT INTO writegate.entries VALUES (4952206849608.001, NULL, NULL, 1, 'c:104e07a7d7dbbd5f0d463118d5c8597e', 'Y6c9wY_l46Th6.1', NULL, '{"writes":["w:c781860f3d69fbe397fcbd49974c8bf3"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849622.001, 1798606849616001, NULL, 1, 'w:9bb1d48f5960bbb07ba6f3e9b8287970', 'Y6c9wY_l46Th7.1', '{1631066251,-362026490,1385195397}', '{"state":"applied","since":1798606849622.001,"id":"\"rep_1\"","created":["/reports/rep_1"],"response":{"status":201,"headers":["Content-Type","application/json","Content-Length","43","Content-Encoding","gzip","Date","Wed, 30 Dec 2026 05:00:49 GMT"]},"requestId":"K-gzip","minted":false,"contentKey":"wg1:89020b3438d1ca45686e705db1b82f81b0be9081a1d0abf09a1016cfac63d0d0","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","resource":"/reports","claim":"Y6c9wY_l46Th7","sentAt":1798606849616.001,"headers":"","rules":"8efba0b5"}', '\x1f8b0800000000000003ab56ca4c51b2522a4a2d883754d2512aca2f2f56b232ae0500d2c77f5217000000');
INSERT INTO writegate.entries VALUES (4952206849622.001, NULL, NULL, 1, 'c:e48315575137ecaa7507560b00b18569', 'Y6c9wY_l46Th7.1', NULL, '{"writes":["w:9bb1d48f5960bbb07ba6f3e9b8287970"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849635.001, 1798606849630001, NULL, 1, 'w:8800967ed5599edb56271197e640a5a2', 'Y6c9wY_l46Th8.1', '{-192472944,867804401}', '{"state":"applied","since":1798606849635.001,"created":[],"response":{"status":200,"headers":["Content-Type","application/octet-stream","Content-Length","8","Date","Wed, 30 Dec 2026 05:00:49 GMT"]},"requestId":"K-binary","minted":false,"contentKey":"wg1:0f10184c055b6ef78e653aec6d0432cf9b7070d00cee009dba50ec6e73cba3ca","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","resource":"/labels","claim":"Y6c9wY_l46Th8","sentAt":1798606849630.001,"headers":"","rules":"8efba0b5"}', '\x000afffe0a0d8000');
INSERT INTO writegate.entries VALUES (4952206849635.001, NULL, NULL, 1, 'c:5e1290170c014f9c41572ec34dd98794', 'Y6c9wY_l46Th8.1', NULL, '{"writes":["w:8800967ed5599edb56271197e640a5a2"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849664.001, 1798606849653001, NULL, 1, 'w:479b715f0e7f7d2009c6862247f9fec7', 'Y6c9wY_l46Th9.1', '{-2097817964,-1924147053,-1085377595}', '{"state":"applied","since":1798606849664.001,"id":"\"sig_1\"","created":["/signups/sig_1"],"response":{"status":201,"headers":["Content-Type","application/json","Content-Length","14","Date","Wed, 30 Dec 2026 05:00:49 GMT"]},"requestId":"K-anonymous","minted":false,"contentKey":"wg1:192dcf37987f062129d36623e3af1c861b355052e41ed72fcf75ff34ef84af41","caller":"ff694d63f438d29124b7467c991c2307","operation":"POST","resource":"/signups","claim":"Y6c9wY_l46Th9","sentAt":1798606849653.001,"headers":"","rules":"8efba0b5"}', '\x7b226964223a227369675f31227d');
INSERT INTO writegate.entries VALUES (4952206849664.001, NULL, NULL, 1, 'c:fb873a1176f977d487becb1da53181e3', 'Y6c9wY_l46Th9.1', NULL, '{"writes":["w:479b715f0e7f7d2009c6862247f9fec7"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849687.001, 1798606849678001, NULL, 1, 'w:ce5ce3dd0d45e575b8545e49e48d7847', 'Y6c9wY_l46Tha.1', '{1317413209,1703250387,1474059682}', '{"state":"applied","since":1798606849687.001,"id":"\"cart_1\"","created":["/carts/cart_1"],"response":{"status":201,"headers":["Content-Type","application/json","Content-Length","15","Date","Wed, 30 Dec 2026 05:00:49 GMT"]},"requestId":"K-cookie","minted":false,"contentKey":"wg1:fc617266c690a01b184dbcb8b82fe4ddd372f0463227a1ed350e2d14247e863b","caller":"03150b806f960563bcea58ac7e7740c0","operation":"POST","resource":"/carts","claim":"Y6c9wY_l46Tha","sentAt":1798606849678.001,"headers":"","rules":"8efba0b5"}', '\x7b226964223a22636172745f31227d');
INSERT INTO writegate.entries VALUES (4952206849687.001, NULL, NULL, 1, 'c:b1bddf093f87338bf87a44d76b236e62', 'Y6c9wY_l46Tha.1', NULL, '{"writes":["w:ce5ce3dd0d45e575b8545e49e48d7847"]}', NULL);
INSERT INTO writegate.entries VALUES (1833166852190.001, NULL, NULL, 1, 'g:2071da50796e9214f129eeb7df50f1ae', 'Z8OIjVVKrOxa0', NULL, '{"preset":"strict","upstream":"http://api.invalid","defaults":{},"routes":[{"match":"POST /tickets"},{"match":"POST /graphql","protocol":"graphql"},{"match":"POST /mcp","preset":"strict","protocol":"mcp"}]}', NULL);
INSERT INTO writegate.entries VALUES (1833166852194, NULL, NULL, 1, 'g:all', 'Z8OIjVVKrOxa1', NULL, '[{"id":"2071da50796e9214f129eeb7df50f1ae","upstream":"76df5b76983039670fc146979d98ea69","shownUpstream":"http://127.0.0.1:33555/","callers":"a30891ce076d469c0da0428ce7da9aef","retention":3153600000000,"process":{"host":"vm","pid":11220},"seenAt":1798606850690}]', NULL);
INSERT INTO writegate.entries VALUES (4952206849701.001, 1798606849694001, NULL, 1, 'w:0118cf8a1ac232f02740624d0703b1bd', 'Y6c9wY_l46Thb.1', '{376338180,235177644,1234880835}', '{"state":"applied","since":1798606849701.001,"id":"\"inv_1\"","created":["/invoices/inv_1"],"response":{"status":201,"headers":["Content-Type","application/json","Content-Length","14","Date","Wed, 30 Dec 2026 05:00:49 GMT"]},"requestId":"K-tenant","minted":false,"contentKey":"wg1:5e31afdc30d289c4ed98df65c09792e48f1f0709e8db7091a7b57021cbdf5621","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","resource":"/invoices","claim":"Y6c9wY_l46Thb","sentAt":1798606849694.001,"headers":"","rules":"8efba0b5"}', '\x7b226964223a22696e765f31227d');
INSERT INTO writegate.entries VALUES (4952206849701.001, NULL, NULL, 1, 'c:9f9b42e91b5da98e3d7724d0e04fc399', 'Y6c9wY_l46Thb.1', NULL, '{"writes":["w:0118cf8a1ac232f02740624d0703b1bd"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849716.001, 1798606849711000, NULL, 1, 'w:5a84b8b6f82f887c75e000a9a17f8ec5', 'Y6c9wY_l46Thc.1', '{1455160980,195646351}', '{"state":"applied","since":1798606849716.001,"created":[],"response":{"status":200,"headers":["Content-Type","application/json","Content-Length","11","Date","Wed, 30 Dec 2026 05:00:49 GMT"]},"requestId":"K-on","minted":false,"contentKey":"wg1:1d53709811b23f92d5b3358af02543b53da1010f152d8848da2e2316a094fe91","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"PATCH","resource":"/lamps/a%40b","claim":"Y6c9wY_l46Thc","sentAt":1798606849711,"headers":"","rules":"8efba0b5"}', '\x7b226f6e223a747275657d');
INSERT INTO writegate.entries VALUES (4952206849716.001, NULL, NULL, 1, 'c:682eca750f9aa0d7f8fbb58ae688e434', 'Y6c9wY_l46Thc.1', NULL, '{"writes":["w:5a84b8b6f82f887c75e000a9a17f8ec5"]}', NULL);
INSERT INTO writegate.entries VALUES (4952207209726, NULL, NULL, 1, 'p:7ded2d1714de3c68ecc5f014ae07069a', 'Y6c9wY_l46Thd', NULL, '{"writes":["w:5a84b8b6f82f887c75e000a9a17f8ec5","w:54c24fe11161a79ba81c4798cffb261c"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849731.001, 1798606849726000, NULL, 1, 'w:54c24fe11161a79ba81c4798cffb261c', 'Y6c9wY_l46Thd.1', '{-1729915721,1743538276}', '{"state":"applied","since":1798606849731.001,"created":[],"response":{"status":200,"headers":["Content-Type","application/json","Content-Length","12","Date","Wed, 30 Dec 2026 05:00:49 GMT"]},"requestId":"K-off","minted":false,"contentKey":"wg1:7e30c47754d594e67f68052607520d43e6ab0c66388ec848c850fc7ac835e9f3","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"PATCH","resource":"/lamps/a%40b","claim":"Y6c9wY_l46Thd","sentAt":1798606849726,"headers":"","rules":"8efba0b5"}', '\x7b226f6e223a66616c73657d');
INSERT INTO writegate.entries VALUES (4952206849731.001, NULL, NULL, 1, 'c:8f32a4d8a8ddd2e11035c88de3b2c12f', 'Y6c9wY_l46Thd.1', NULL, '{"writes":["w:54c24fe11161a79ba81c4798cffb261c"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849743.001, 1798606849738001, NULL, 1, 'w:6cb5a0d90f09b0fd111d41cf952a71cf', 'Y6c9wY_l46The.1', '{2114685477,-832820504,-577773843}', '{"state":"applied","since":1798606849743.001,"id":"\"exp_1\"","created":["/exports/exp_1"],"response":{"status":202,"headers":["Content-Type","application/json","Content-Length","14","Date","Wed, 30 Dec 2026 05:00:49 GMT"]},"requestId":"K-query","minted":false,"contentKey":"wg1:783f1896cf5ab553b62fd28c5d1654f88507de3289a74aa6ef048da406e1e812","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","resource":"/exports?format=csv&to=b%20c","claim":"Y6c9wY_l46The","sentAt":1798606849738.001,"headers":"","rules":"8efba0b5"}', '\x7b226964223a226578705f31227d');
INSERT INTO writegate.entries VALUES (4952206849743.001, NULL, NULL, 1, 'c:bf3e58f4ba16b7c87dff986ec66c1b90', 'Y6c9wY_l46The.1', NULL, '{"writes":["w:6cb5a0d90f09b0fd111d41cf952a71cf"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849753.001, 1798606849749001, NULL, 1, 'w:2ece46467c794ef2f9a4bc7acf222ae6', 'Y6c9wY_l46Thf.1', '{413890306,864181235,-1540039641}', '{"state":"applied","since":1798606849753.001,"id":"\"ch_1\"","created":["/charges/ch_1"],"response":{"status":200,"headers":["Content-Type","application/json","Content-Length","13","Date","Wed, 30 Dec 2026 05:00:49 GMT"]},"requestId":"K-form","minted":false,"contentKey":"wg1:d7af9370798a2a4e512a4d2537b67b23efb2dccab599e70ba7e8aaf5e525b77a","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","resource":"/charges","claim":"Y6c9wY_l46Thf","sentAt":1798606849749.001,"headers":"","rules":"8efba0b5"}', '\x7b226964223a2263685f31227d');
INSERT INTO writegate.entries VALUES (4952206849753.001, NULL, NULL, 1, 'c:379bbe6876cd59486bc64cf021ac48bd', 'Y6c9wY_l46Thf.1', NULL, '{"writes":["w:2ece46467c794ef2f9a4bc7acf222ae6"]}', NULL);
INSERT INTO writegate.entries VALUES (8105807209759.001, NULL, NULL, 1, 'c:47f9933a781b26b336f825ee6f3f2432', 'Y6c9wY_l46Thg', NULL, '{"writes":["w:3208b7539ae0ec4c18e4abd3272ca1e2"]}', NULL);
INSERT INTO writegate.entries VALUES (4952207209759.001, NULL, NULL, 1, 's:49cc94831f405076053c9b6bdb73c1ea', 'Y6c9wY_l46Thg', NULL, '{"writes":["w:3208b7539ae0ec4c18e4abd3272ca1e2"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849765.001, 1798606849759001, NULL, 1, 'w:3208b7539ae0ec4c18e4abd3272ca1e2', 'Y6c9wY_l46Thg.1', '{-1802116748,625258714,-1303078231}', '{"state":"applied","since":1798606849765.001,"id":"\"pub_1\"","created":["/docs/1/publish/pub_1"],"response":{"status":200,"headers":["Content-Type","application/json","Content-Length","14","Date","Wed, 30 Dec 2026 05:00:49 GMT"]},"requestId":"K-match","minted":false,"contentKey":"wg1:06ccde6434279084c422cb36fd61354bb0a392890da981c3bd40331c5035adb4","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","resource":"/docs/1/publish","claim":"Y6c9wY_l46Thg","sentAt":1798606849759.001,"headers":"2e98d279f0e51f242562c9fa1972d855","rules":"8efba0b5"}', '\x7b226964223a227075625f31227d');
INSERT INTO writegate.entries VALUES (4952206849765.001, NULL, NULL, 1, 'f:49cc94831f405076053c9b6bdb73c1ea', 'Y6c9wY_l46Thg.1', NULL, '{"sentAt":1798606849759.001,"contentKey":"wg1:06ccde6434279084c422cb36fd61354bb0a392890da981c3bd40331c5035adb4"}', NULL);
INSERT INTO writegate.entries VALUES (4952206849765.001, NULL, NULL, 1, 'c:bd264170083059323d87c348d6659d37', 'Y6c9wY_l46Thg.1', NULL, '{"writes":["w:3208b7539ae0ec4c18e4abd3272ca1e2"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849778.001, NULL, NULL, 1, 'c:e0bdf72af51eb1635e0e465156b5647b', 'Y6c9wY_l46Thh.1', NULL, '{"writes":["w:0fa14692b40115b8269925c48a307542"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849778.001, 1798606849773001, NULL, 3, 'w:0fa14692b40115b8269925c48a307542', 'Y6c9wY_l46Thh.1', '{1066537562,1952214044,1858605329}', '{"state":"applied","since":1798606849778.001,"id":"\"pay_1\"","created":["/payments/pay_1"],"response":{"status":201,"headers":["Content-Type","application/json","Content-Length","14","Date","Wed, 30 Dec 2026 05:00:49 GMT"]},"requestId":"K-retried","minted":false,"contentKey":"wg1:6d83440f4a772ff0419ce2a0a464f4e911a268aedd09ebc88c4cbb6e23fd1e29","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","resource":"/payments","claim":"Y6c9wY_l46Thh","sentAt":1798606849773.001,"headers":"","rules":"8efba0b5"}', '\x7b226964223a227061795f31227d');
INSERT INTO writegate.entries VALUES (4952206849797.001, NULL, NULL, 1, 'c:f6a94d51473b54173f63ca535e229e8f', 'Y6c9wY_l46Thm.1', NULL, '{"writes":["w:049d826b0fd2c8bef86f4600801cd26c"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849797.001, NULL, NULL, 1, 'w:fbdb865870e53ea61b02cb91e812055c', 'Y6c9wY_l46Tho', NULL, '{"state":"alias","of":"w:049d826b0fd2c8bef86f4600801cd26c","contentKey":"wg1:84bc4f8db3792328a660542f4d991b47d9532a7799f29006ba65fcb16f740495"}', NULL);
INSERT INTO writegate.entries VALUES (4952206849797.001, 1798606849793002, NULL, 2, 'w:049d826b0fd2c8bef86f4600801cd26c', 'Y6c9wY_l46Thm.1', '{-1338511941,-1846511426,1316897160}', '{"state":"applied","since":1798606849797.001,"id":"\"tic_1\"","created":["/tickets/tic_1"],"response":{"status":201,"headers":["Content-Type","application/json","Content-Length","14","Date","Wed, 30 Dec 2026 05:00:49 GMT"]},"requestId":"K-first","minted":false,"contentKey":"wg1:84bc4f8db3792328a660542f4d991b47d9532a7799f29006ba65fcb16f740495","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","resource":"/tickets","route":"POST /tickets","claim":"Y6c9wY_l46Thm","sentAt":1798606849793.002,"headers":"","rules":"8efba0b5"}', '\x7b226964223a227469635f31227d');
INSERT INTO writegate.entries VALUES (8105807209812.001, NULL, NULL, 1, 'c:c28cce8046a6914d9bfc462f8545e628', 'Y6c9wY_l46Thp', NULL, '{"writes":["w:2f1dcd4ebad0af8e01063aaa99437875"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849835.002, 1798606849812001, NULL, 1, 'w:2f1dcd4ebad0af8e01063aaa99437875', 'Y6c9wY_l46Thq', '{1699172733,-68405434,2036399332}', '{"requestId":"K-confirmed","minted":false,"contentKey":"wg1:341669a6af3032b63243eeea86cb0b1f6c4d2667e29739e6fb46a00b4d52947e","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","resource":"/payouts","claim":"Y6c9wY_l46Thp","sentAt":1798606849812.001,"headers":"","rules":"8efba0b5","state":"applied","since":1798606849835.002,"id":"\"out_1\"","created":["/payouts/out_1"],"response":{"status":200,"headers":["Content-Type","application/json","Content-Length","30"]},"confirmedBy":"operator","unknownSince":1798606849821.001}', '\x7b226964223a226f75745f31222c227265706c61796564223a747275657d');
INSERT INTO writegate.entries VALUES (8105807209840.002, NULL, NULL, 1, 'c:907c7574c9ad2cf8ba1f20e2612532f0', 'Y6c9wY_l46Thr', NULL, '{"writes":["w:4b8e4965ac633bfbc879ec75b9e5e4f1"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849843.001, 1798606849840002, 1798606849843.001, 1, 'w:4b8e4965ac633bfbc879ec75b9e5e4f1', 'Y6c9wY_l46Thr.1', '{-158586242,1022756350}', '{"state":"unknown","since":1798606849843.001,"layer":"upstream","cause":"status 500","requestId":"K-failed","minted":false,"contentKey":"wg1:238aea68f1c613f7a173a468588e41cc184edbe4121cd3afff6f921117906866","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","resource":"/transfers","claim":"Y6c9wY_l46Thr","sentAt":1798606849840.002,"headers":"","rules":"8efba0b5"}', NULL);
INSERT INTO writegate.entries VALUES (8105807209847.001, NULL, NULL, 1, 'c:42edaf46a18a9dcfd231d7f31e5844d6', 'Y6c9wY_l46Ths', NULL, '{"writes":["w:73e2132f6640b25093aaedbc8cfef13d"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849851.001, 1798606849847001, 1798606849851.001, 1, 'w:73e2132f6640b25093aaedbc8cfef13d', 'Y6c9wY_l46Ths.1', '{134904656,1074047928}', '{"state":"unknown","since":1798606849851.001,"layer":"network","cause":"ECONNRESET","requestId":"K-reset","minted":false,"contentKey":"wg1:e09818b756f67b80f17674761a54725a57a9ace13d142e98a3f953d608a9d502","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","resource":"/transfers","claim":"Y6c9wY_l46Ths","sentAt":1798606849847.001,"headers":"","rules":"8efba0b5"}', NULL);
INSERT INTO writegate.entries VALUES (4952206849864.001, 1798606849859001, NULL, 1, 'w:0b133ee425d6bdfbbe94d9fdc0fcfa21', 'Y6c9wY_l46Tht.1', '{37378952,784170855,-115671338}', '{"state":"applied","since":1798606849864.001,"id":"\"re_1\"","created":[],"response":{"status":200,"headers":["Content-Type","application/json","Content-Length","33","Date","Wed, 30 Dec 2026 05:00:49 GMT"]},"requestId":"K-mutation","minted":false,"contentKey":"wg1:9922ba9f8d664d36172cfe18e0b64244c51f8e99d74c146a19f36b316026a813","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","action":"refund","resource":"/graphql","route":"POST /graphql","claim":"Y6c9wY_l46Tht","sentAt":1798606849859.001,"headers":"","rules":"342754d5"}', '\x7b2264617461223a7b22726566756e64223a7b226964223a2272655f31227d7d7d');
INSERT INTO writegate.entries VALUES (4952206849864.001, NULL, NULL, 1, 'c:3f5d258807b3751dbba08de7a36da9ea', 'Y6c9wY_l46Tht.1', NULL, '{"writes":["w:0b133ee425d6bdfbbe94d9fdc0fcfa21"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849874.001, 1798606849871001, NULL, 1, 'w:9750de4378f54067e14c9a35ca4c64a0', 'Y6c9wY_l46Thu.1', '{124568747,631669532,1502314128}', '{"state":"applied","since":1798606849874.001,"id":"\"bk_1\"","created":[],"response":{"status":200,"headers":["Content-Type","application/json"]},"requestId":"K-tool","minted":false,"contentKey":"wg1:04ed5e3076a93fa90a004e0effc954b7f02e42c8b5abb275dbce0fb8b0ebadd6","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","action":"book","resource":"/mcp","route":"POST /mcp","claim":"Y6c9wY_l46Thu","sentAt":1798606849871.001,"headers":"","rules":"6ec45352","session":"c353d70fb1a6cc6ea9c007d9ee012a8e"}', '\x7b226a736f6e727063223a22322e30222c226964223a312c22726573756c74223a7b22636f6e74656e74223a5b7b2274797065223a2274657874222c2274657874223a22426f6f6b6564227d5d2c2273747275637475726564436f6e74656e74223a7b226964223a22626b5f31227d7d7d');
INSERT INTO writegate.entries VALUES (4952206849874.001, NULL, NULL, 1, 'c:ff800089158f0c74a23958d0c087c5a8', 'Y6c9wY_l46Thu.1', NULL, '{"writes":["w:9750de4378f54067e14c9a35ca4c64a0"]}', NULL);
INSERT INTO writegate.entries VALUES (4952207209877, NULL, NULL, 1, 'a:Y6c9wY_l46Thu', 'Y6c9wY_l46Thv', NULL, '{"at":1798606849877}', NULL);
INSERT INTO writegate.entries VALUES (8105807209881.001, NULL, NULL, 1, 'c:eb6d113502cf0a0f7613db04abc8ff79', 'Y6c9wY_l46Thw', NULL, '{"writes":["w:2b41f6e07082ff5d2603bc132df39aeb"]}', NULL);
INSERT INTO writegate.entries VALUES (4952206849884.001, 1798606849881001, 1798606849884.001, 1, 'w:2b41f6e07082ff5d2603bc132df39aeb', 'Y6c9wY_l46Thw.1', '{-2041012595,-586383347}', '{"state":"unknown","since":1798606849884.001,"layer":"upstream","cause":"isError","response":{"status":200,"headers":["Content-Type","application/json"]},"requestId":"K-error","minted":false,"contentKey":"wg1:a5bf19d4833aad9421c3730295678d6d99f32a325990090d64debb312e82ab4a","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","action":"book","resource":"/mcp","route":"POST /mcp","claim":"Y6c9wY_l46Thw","sentAt":1798606849881.001,"headers":"","rules":"6ec45352","session":"c353d70fb1a6cc6ea9c007d9ee012a8e"}', '\x7b226572726f72223a7b226d657373616765223a224f6f7073227d7d');
INSERT INTO writegate.entries VALUES (4952206849884.001, NULL, NULL, 1, 'm:c353d70fb1a6cc6ea9c007d9ee012a8e', 'Y6c9wY_l46Thw.1', NULL, '{"at":1798606849884.001}', NULL);
INSERT INTO writegate.entries VALUES (4952207209885, NULL, NULL, 1, 'a:Y6c9wY_l46Thw:failed', 'Y6c9wY_l46Thx', NULL, '{"at":1798606849885}', NULL);
INSERT INTO writegate.entries VALUES (4952206852251.001, 1798606850751001, 1798606852251.001, 1, 'w:47d473c3b48f79403b8d35c7d84f4a9e', 'Z8OIjVVKrOxa2', '{-360767130,1912440599}', '{"state":"sending","leaseUntil":1798606852251.001,"requestId":"K-killed","minted":false,"contentKey":"wg1:e4b3cbf4bd32e62142eeb9926104260af21e395521216cf688937c4a70a077a3","caller":"a4a49282d8f23a3039bd48dbf621dfb0","operation":"POST","resource":"/transfers","claim":"Z8OIjVVKrOxa2","sentAt":1798606850751.001,"headers":"","rules":"8efba0b5"}', NULL);
INSERT INTO writegate.entries VALUES (8105807210751.001, NULL, NULL, 1, 'c:44723eabe7cfdc30d8785214b6296edd', 'Z8OIjVVKrOxa2', NULL, '{"writes":["w:47d473c3b48f79403b8d35c7d84f4a9e"]}', NULL);

INSERT INTO writegate.writegate_format VALUES (1);

ALTER TABLE ONLY writegate.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (key);

CREATE INDEX entries_by_expiry ON writegate.entries USING btree (expires_at);

CREATE INDEX unsettled_writes ON writegate.entries USING btree (sent_at) WHERE (unknown_at IS NOT NULL);

CREATE INDEX writes_by_name ON writegate.entries USING gin (names) WITH (fastupdate=off) WHERE (names IS NOT NULL);

CREATE INDEX writes_by_time ON writegate.entries USING btree (sent_at) WHERE (sent_at IS NOT NULL);

