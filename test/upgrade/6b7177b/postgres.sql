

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

INSERT INTO writegate.entries VALUES (4952317794679, NULL, NULL, 1, 'g:secret', 'zAZiocRHDbYz0', NULL, '{"secret":"J9dF3GPPwYvoZnCDSRSDkPqXrMfAa84P2o0UrSagw_U"}', NULL);
INSERT INTO writegate.entries VALUES (1801309793343, NULL, NULL, 1, 'n:1cc140b6c0db3021fbef8772d5b0da18', 'zAZiocRHDbYz3', NULL, '{"id":"1ebdb9f0-d9b6-4e8e-90c7-b19bc05727c4","readOnly":false,"structured":false,"closed":false,"closedWorld":false,"parameters":{}}', NULL);
INSERT INTO writegate.entries VALUES (1801309793343.004, NULL, NULL, 1, 'n:dc0714586ff2280d038bec4cd8ed250b', 'zAZiocRHDbYz4', NULL, '{"id":"bcf78419-e321-410b-925a-3fdb633d704a","readOnly":true,"structured":false,"closed":false,"closedWorld":false,"parameters":{}}', NULL);
INSERT INTO writegate.entries VALUES (4952317793402.001, 1798717793378002, NULL, 1, 'w:a8d6d8f9644111bec687b35a4a980e58', 'zAZiocRHDbYz5.1', '{-646304455,-661870502,874492766}', '["K-plain","wg1:437e0cf65433a49c20fbc0b7a26dee5195027f99044c6a6c1acc0c52b15bd203","a4a49282d8f23a3039bd48dbf621dfb0","POST","/orders","zAZiocRHDbYz5",1798717793378.002,"2e6def7f",{},"applied",1798717793402.001,"\"ord_1\"",{"status":201,"headers":["Content-Type","application/json","Content-Length","14","Location","/orders/ord_1","ETag","\"v1\"","Date","Thu, 31 Dec 2026 11:49:53 GMT"]},{}]', '\x7b226964223a226f72645f31227d');
INSERT INTO writegate.entries VALUES (4952317793402.001, NULL, NULL, 1, 'c:9bb79999de3af5dd9903435560aeff32', 'zAZiocRHDbYz5.1', NULL, '{"writes":["w:a8d6d8f9644111bec687b35a4a980e58"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793436.001, 1798717793426002, NULL, 1, 'w:cd48e4d6556403a8d0e0986a7736c674', 'zAZiocRHDbYz6.1', '{-1139250240,142050434,-1279165300}', '["dd62a05a-0231-4e2f-8fac-c1fc9f068250","wg1:bdc144fec51170a82683504a6055fbbb189efc820b5a09cd436c515f953b55f4","a4a49282d8f23a3039bd48dbf621dfb0","POST","/orders","zAZiocRHDbYz6",1798717793426.002,"2e6def7f",{"minted":true},"applied",1798717793436.001,"\"ord_2\"",{"status":201,"headers":["Content-Type","application/json","Content-Length","14","Date","Thu, 31 Dec 2026 11:49:53 GMT"]},{}]', '\x7b226964223a226f72645f32227d');
INSERT INTO writegate.entries VALUES (4952317793436.001, NULL, NULL, 1, 'c:1ff966657d142337f862dffebbb5c6bf', 'zAZiocRHDbYz6.1', NULL, '{"writes":["w:cd48e4d6556403a8d0e0986a7736c674"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793460.001, 1798717793448002, NULL, 1, 'w:c781860f3d69fbe397fcbd49974c8bf3', 'zAZiocRHDbYz7.1', '{-974257274,-761557656,-1581029438}', '["K-big","wg1:59bfcfc5f023fb658604b61cf0dec891aaebb117eefbc80509c6f8c707ee6578","a4a49282d8f23a3039bd48dbf621dfb0","POST","/posts","zAZiocRHDbYz7",1798717793448.002,"2e6def7f",{},"applied",1798717793460.001,"9007199254740993",{"status":201,"headers":["Content-Type","application/json","Content-Length","23","Date","Thu, 31 Dec 2026 11:49:53 GMT"]},{}]', '\x7b226964223a393030373139393235343734303939337d');
INSERT INTO writegate.entries VALUES (4952317793460.001, NULL, NULL, 1, 'c:104e07a7d7dbbd5f0d463118d5c8597e', 'zAZiocRHDbYz7.1', NULL, '{"writes":["w:c781860f3d69fbe397fcbd49974c8bf3"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793491.001, 1798717793479002, NULL, 1, 'w:9bb1d48f5960bbb07ba6f3e9b8287970', 'zAZiocRHDbYz8.1', '{1631066251,-362026490,1385195397}', '["K-gzip","wg1:89020b3438d1ca45686e705db1b82f81b0be9081a1d0abf09a1016cfac63d0d0","a4a49282d8f23a3039bd48dbf621dfb0","POST","/reports","zAZiocRHDbYz8",1798717793479.002,"2e6def7f",{},"applied",1798717793491.001,"\"rep_1\"",{"status":201,"headers":["Content-Type","application/json","Content-Length","43","Content-Encoding","gzip","Date","Thu, 31 Dec 2026 11:49:53 GMT"]},{}]', '\x1f8b0800000000000003ab56ca4c51b2522a4a2d883754d2512aca2f2f56b232ae0500d2c77f5217000000');
INSERT INTO writegate.entries VALUES (4952317793491.001, NULL, NULL, 1, 'c:e48315575137ecaa7507560b00b18569', 'zAZiocRHDbYz8.1', NULL, '{"writes":["w:9bb1d48f5960bbb07ba6f3e9b8287970"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793516.001, 1798717793506002, NULL, 1, 'w:8800967ed5599edb56271197e640a5a2', 'zAZiocRHDbYz9.1', '{-192472944,867804401}', '["K-binary","wg1:0f10184c055b6ef78e653aec6d0432cf9b7070d00cee009dba50ec6e73cba3ca","a4a49282d8f23a3039bd48dbf621dfb0","POST","/labels","zAZiocRHDbYz9",1798717793506.002,"2e6def7f",{},"applied",1798717793516.001,null,{"status":200,"headers":["Content-Type","application/octet-stream","Content-Length","8","Date","Thu, 31 Dec 2026 11:49:53 GMT"]},{}]', '\x000afffe0a0d8000');
INSERT INTO writegate.entries VALUES (4952317793516.001, NULL, NULL, 1, 'c:5e1290170c014f9c41572ec34dd98794', 'zAZiocRHDbYz9.1', NULL, '{"writes":["w:8800967ed5599edb56271197e640a5a2"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793537.001, 1798717793526002, NULL, 1, 'w:479b715f0e7f7d2009c6862247f9fec7', 'zAZiocRHDbYza.1', '{-2097817964,-1924147053,-1085377595}', '["K-anonymous","wg1:192dcf37987f062129d36623e3af1c861b355052e41ed72fcf75ff34ef84af41","ff694d63f438d29124b7467c991c2307","POST","/signups","zAZiocRHDbYza",1798717793526.002,"2e6def7f",{},"applied",1798717793537.001,"\"sig_1\"",{"status":201,"headers":["Content-Type","application/json","Content-Length","14","Date","Thu, 31 Dec 2026 11:49:53 GMT"]},{}]', '\x7b226964223a227369675f31227d');
INSERT INTO writegate.entries VALUES (4952317793537.001, NULL, NULL, 1, 'c:fb873a1176f977d487becb1da53181e3', 'zAZiocRHDbYza.1', NULL, '{"writes":["w:479b715f0e7f7d2009c6862247f9fec7"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793556.001, 1798717793548002, NULL, 1, 'w:ce5ce3dd0d45e575b8545e49e48d7847', 'zAZiocRHDbYzb.1', '{1317413209,1703250387,1474059682}', '["K-cookie","wg1:fc617266c690a01b184dbcb8b82fe4ddd372f0463227a1ed350e2d14247e863b","03150b806f960563bcea58ac7e7740c0","POST","/carts","zAZiocRHDbYzb",1798717793548.002,"2e6def7f",{},"applied",1798717793556.001,"\"cart_1\"",{"status":201,"headers":["Content-Type","application/json","Content-Length","15","Date","Thu, 31 Dec 2026 11:49:53 GMT"]},{}]', '\x7b226964223a22636172745f31227d');
INSERT INTO writegate.entries VALUES (4952317793556.001, NULL, NULL, 1, 'c:b1bddf093f87338bf87a44d76b236e62', 'zAZiocRHDbYzb.1', NULL, '{"writes":["w:ce5ce3dd0d45e575b8545e49e48d7847"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793578.001, 1798717793567002, NULL, 1, 'w:0118cf8a1ac232f02740624d0703b1bd', 'zAZiocRHDbYzc.1', '{376338180,235177644,1234880835}', '["K-tenant","wg1:5e31afdc30d289c4ed98df65c09792e48f1f0709e8db7091a7b57021cbdf5621","a4a49282d8f23a3039bd48dbf621dfb0","POST","/invoices","zAZiocRHDbYzc",1798717793567.002,"2e6def7f",{},"applied",1798717793578.001,"\"inv_1\"",{"status":201,"headers":["Content-Type","application/json","Content-Length","14","Date","Thu, 31 Dec 2026 11:49:53 GMT"]},{}]', '\x7b226964223a22696e765f31227d');
INSERT INTO writegate.entries VALUES (4952317793578.001, NULL, NULL, 1, 'c:9f9b42e91b5da98e3d7724d0e04fc399', 'zAZiocRHDbYzc.1', NULL, '{"writes":["w:0118cf8a1ac232f02740624d0703b1bd"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793608.001, 1798717793599000, NULL, 1, 'w:5a84b8b6f82f887c75e000a9a17f8ec5', 'zAZiocRHDbYzd.1', '{1455160980,195646351}', '["K-on","wg1:1d53709811b23f92d5b3358af02543b53da1010f152d8848da2e2316a094fe91","a4a49282d8f23a3039bd48dbf621dfb0","PATCH","/lamps/a%40b","zAZiocRHDbYzd",1798717793599,"2e6def7f",{},"applied",1798717793608.001,null,{"status":200,"headers":["Content-Type","application/json","Content-Length","11","Date","Thu, 31 Dec 2026 11:49:53 GMT"]},{}]', '\x7b226f6e223a747275657d');
INSERT INTO writegate.entries VALUES (4952317793608.001, NULL, NULL, 1, 'c:682eca750f9aa0d7f8fbb58ae688e434', 'zAZiocRHDbYzd.1', NULL, '{"writes":["w:5a84b8b6f82f887c75e000a9a17f8ec5"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793638.001, NULL, NULL, 1, 'c:8f32a4d8a8ddd2e11035c88de3b2c12f', 'zAZiocRHDbYze.1', NULL, '{"writes":["w:54c24fe11161a79ba81c4798cffb261c"]}', NULL);
INSERT INTO writegate.entries VALUES (1833277796147.001, NULL, NULL, 1, 'g:ffc02c6b89d0f4a9e910ae85b54515b4', 'PMxpvwYVjtHP1', NULL, '{"version":2,"upstream":"http://api.invalid","defaults":{},"routes":[{"match":"POST /tickets"},{"match":"POST /graphql","protocol":"graphql"},{"match":"POST /mcp","preset":"strict","protocol":"mcp"}]}', NULL);
INSERT INTO writegate.entries VALUES (1833277796149, NULL, NULL, 1, 'g:all', 'PMxpvwYVjtHP2', NULL, '[{"id":"ffc02c6b89d0f4a9e910ae85b54515b4","upstream":"d3f545ebdf0c9b5b463b5aac0b78428e","shownUpstream":"http://127.0.0.1:44967/","retention":3153600000000,"process":{"host":"vm","pid":7540},"seenAt":1798717794647}]', NULL);
INSERT INTO writegate.entries VALUES (4952318153631, NULL, NULL, 1, 'p:7ded2d1714de3c68ecc5f014ae07069a', 'zAZiocRHDbYze', NULL, '{"writes":["w:5a84b8b6f82f887c75e000a9a17f8ec5","w:54c24fe11161a79ba81c4798cffb261c"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793638.001, 1798717793631000, NULL, 1, 'w:54c24fe11161a79ba81c4798cffb261c', 'zAZiocRHDbYze.1', '{-1729915721,1743538276}', '["K-off","wg1:7e30c47754d594e67f68052607520d43e6ab0c66388ec848c850fc7ac835e9f3","a4a49282d8f23a3039bd48dbf621dfb0","PATCH","/lamps/a%40b","zAZiocRHDbYze",1798717793631,"2e6def7f",{},"applied",1798717793638.001,null,{"status":200,"headers":["Content-Type","application/json","Content-Length","12","Date","Thu, 31 Dec 2026 11:49:53 GMT"]},{}]', '\x7b226f6e223a66616c73657d');
INSERT INTO writegate.entries VALUES (4952317793659.001, 1798717793650002, NULL, 1, 'w:6cb5a0d90f09b0fd111d41cf952a71cf', 'zAZiocRHDbYzf.1', '{2114685477,-832820504,-577773843}', '["K-query","wg1:783f1896cf5ab553b62fd28c5d1654f88507de3289a74aa6ef048da406e1e812","a4a49282d8f23a3039bd48dbf621dfb0","POST","/exports?format=csv&to=b%20c","zAZiocRHDbYzf",1798717793650.002,"2e6def7f",{},"applied",1798717793659.001,"\"exp_1\"",{"status":202,"headers":["Content-Type","application/json","Content-Length","14","Date","Thu, 31 Dec 2026 11:49:53 GMT"]},{}]', '\x7b226964223a226578705f31227d');
INSERT INTO writegate.entries VALUES (4952317793659.001, NULL, NULL, 1, 'c:bf3e58f4ba16b7c87dff986ec66c1b90', 'zAZiocRHDbYzf.1', NULL, '{"writes":["w:6cb5a0d90f09b0fd111d41cf952a71cf"]}', NULL);
INSERT INTO writegate.entries VALUES (8105918153672.002, NULL, NULL, 1, 'c:14393c2ea37447dd47bc9ec16091599e', 'zAZiocRHDbYzg', NULL, '{"writes":["w:2ece46467c794ef2f9a4bc7acf222ae6"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793680.001, 1798717793672002, NULL, 1, 'w:2ece46467c794ef2f9a4bc7acf222ae6', 'zAZiocRHDbYzg.1', '{413890306,864181235,-1540039641}', '["K-form","wg1:d7af9370798a2a4e512a4d2537b67b23efb2dccab599e70ba7e8aaf5e525b77a","a4a49282d8f23a3039bd48dbf621dfb0","POST","/charges","zAZiocRHDbYzg",1798717793672.002,"2e6def7f",{"form":"wg1:a911bef59c324f511e81fb0d10919383f35c426bb22845acffa8d407c54f63d4"},"applied",1798717793680.001,"\"ch_1\"",{"status":200,"headers":["Content-Type","application/json","Content-Length","13","Date","Thu, 31 Dec 2026 11:49:53 GMT"]},{}]', '\x7b226964223a2263685f31227d');
INSERT INTO writegate.entries VALUES (4952317793680.001, NULL, NULL, 1, 'c:379bbe6876cd59486bc64cf021ac48bd', 'zAZiocRHDbYzg.1', NULL, '{"writes":["w:2ece46467c794ef2f9a4bc7acf222ae6"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793680.001, NULL, NULL, 1, 'c:d5dee462592cb0bd6df3d199cb097e3e', 'zAZiocRHDbYzg.1', NULL, '{"writes":["w:2ece46467c794ef2f9a4bc7acf222ae6"]}', NULL);
INSERT INTO writegate.entries VALUES (8105918153690.002, NULL, NULL, 1, 'c:47f9933a781b26b336f825ee6f3f2432', 'zAZiocRHDbYzh', NULL, '{"writes":["w:3208b7539ae0ec4c18e4abd3272ca1e2"]}', NULL);
INSERT INTO writegate.entries VALUES (4952318153690.002, NULL, NULL, 1, 's:49cc94831f405076053c9b6bdb73c1ea', 'zAZiocRHDbYzh', NULL, '{"writes":["w:3208b7539ae0ec4c18e4abd3272ca1e2"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793695.001, 1798717793690002, NULL, 1, 'w:3208b7539ae0ec4c18e4abd3272ca1e2', 'zAZiocRHDbYzh.1', '{-1802116748,625258714,-1303078231}', '["K-match","wg1:06ccde6434279084c422cb36fd61354bb0a392890da981c3bd40331c5035adb4","a4a49282d8f23a3039bd48dbf621dfb0","POST","/docs/1/publish","zAZiocRHDbYzh",1798717793690.002,"2e6def7f",{"variant":"2e98d279f0e51f242562c9fa1972d855"},"applied",1798717793695.001,"\"pub_1\"",{"status":200,"headers":["Content-Type","application/json","Content-Length","14","Date","Thu, 31 Dec 2026 11:49:53 GMT"]},{}]', '\x7b226964223a227075625f31227d');
INSERT INTO writegate.entries VALUES (4952317793695.001, NULL, NULL, 1, 'f:49cc94831f405076053c9b6bdb73c1ea', 'zAZiocRHDbYzh.1', NULL, '{"sentAt":1798717793690.002,"contentKey":"wg1:06ccde6434279084c422cb36fd61354bb0a392890da981c3bd40331c5035adb4"}', NULL);
INSERT INTO writegate.entries VALUES (4952317793695.001, NULL, NULL, 1, 'c:bd264170083059323d87c348d6659d37', 'zAZiocRHDbYzh.1', NULL, '{"writes":["w:3208b7539ae0ec4c18e4abd3272ca1e2"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793695.001, NULL, NULL, 1, 'c:f2fe6a293cb9e4b9f2c4d97fe7936ee6', 'zAZiocRHDbYzh.1', NULL, '{"writes":["w:3208b7539ae0ec4c18e4abd3272ca1e2"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793706.001, NULL, NULL, 1, 'c:e0bdf72af51eb1635e0e465156b5647b', 'zAZiocRHDbYzi.1', NULL, '{"writes":["w:0fa14692b40115b8269925c48a307542"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793706.001, 1798717793700003, NULL, 3, 'w:0fa14692b40115b8269925c48a307542', 'zAZiocRHDbYzi.1', '{1066537562,1952214044,1858605329}', '["K-retried","wg1:6d83440f4a772ff0419ce2a0a464f4e911a268aedd09ebc88c4cbb6e23fd1e29","a4a49282d8f23a3039bd48dbf621dfb0","POST","/payments","zAZiocRHDbYzi",1798717793700.003,"2e6def7f",{},"applied",1798717793706.001,"\"pay_1\"",{"status":201,"headers":["Content-Type","application/json","Content-Length","14","Date","Thu, 31 Dec 2026 11:49:53 GMT"]},{}]', '\x7b226964223a227061795f31227d');
INSERT INTO writegate.entries VALUES (4952317793737.001, NULL, NULL, 1, 'c:f6a94d51473b54173f63ca535e229e8f', 'zAZiocRHDbYzn.1', NULL, '{"writes":["w:049d826b0fd2c8bef86f4600801cd26c"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793737.001, NULL, NULL, 1, 'w:fbdb865870e53ea61b02cb91e812055c', 'zAZiocRHDbYzp', NULL, '{"state":"alias","of":"w:049d826b0fd2c8bef86f4600801cd26c","contentKey":"wg1:84bc4f8db3792328a660542f4d991b47d9532a7799f29006ba65fcb16f740495"}', NULL);
INSERT INTO writegate.entries VALUES (4952317793737.001, 1798717793734002, NULL, 2, 'w:049d826b0fd2c8bef86f4600801cd26c', 'zAZiocRHDbYzn.1', '{-1338511941,-1846511426,1316897160}', '["K-first","wg1:84bc4f8db3792328a660542f4d991b47d9532a7799f29006ba65fcb16f740495","a4a49282d8f23a3039bd48dbf621dfb0","POST","/tickets","zAZiocRHDbYzn",1798717793734.002,"2e6def7f",{"route":"POST /tickets"},"applied",1798717793737.001,"\"tic_1\"",{"status":201,"headers":["Content-Type","application/json","Content-Length","14","Date","Thu, 31 Dec 2026 11:49:53 GMT"]},{}]', '\x7b226964223a227469635f31227d');
INSERT INTO writegate.entries VALUES (8105918153827.002, NULL, NULL, 1, 'c:c28cce8046a6914d9bfc462f8545e628', 'zAZiocRHDbYzq', NULL, '{"writes":["w:2f1dcd4ebad0af8e01063aaa99437875"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793842.002, 1798717793827002, NULL, 1, 'w:2f1dcd4ebad0af8e01063aaa99437875', 'zAZiocRHDbYzr', '{1699172733,-68405434,2036399332}', '["K-confirmed","wg1:341669a6af3032b63243eeea86cb0b1f6c4d2667e29739e6fb46a00b4d52947e","a4a49282d8f23a3039bd48dbf621dfb0","POST","/payouts","zAZiocRHDbYzq",1798717793827.002,"2e6def7f",{},"applied",1798717793842.002,"\"out_1\"",null,{"lost":true,"confirmedBy":"operator","unknownSince":1798717793829.001}]', NULL);
INSERT INTO writegate.entries VALUES (8105918153845.003, NULL, NULL, 1, 'c:907c7574c9ad2cf8ba1f20e2612532f0', 'zAZiocRHDbYzs', NULL, '{"writes":["w:4b8e4965ac633bfbc879ec75b9e5e4f1"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793847.002, 1798717793845003, 1798717793847.002, 1, 'w:4b8e4965ac633bfbc879ec75b9e5e4f1', 'zAZiocRHDbYzs.1', '{-158586242,1022756350}', '["K-failed","wg1:238aea68f1c613f7a173a468588e41cc184edbe4121cd3afff6f921117906866","a4a49282d8f23a3039bd48dbf621dfb0","POST","/transfers","zAZiocRHDbYzs",1798717793845.003,"2e6def7f",{},"unknown",1798717793847.002,null,null,{"layer":"upstream","cause":"status 500"}]', NULL);
INSERT INTO writegate.entries VALUES (8105918153850.003, NULL, NULL, 1, 'c:42edaf46a18a9dcfd231d7f31e5844d6', 'zAZiocRHDbYzt', NULL, '{"writes":["w:73e2132f6640b25093aaedbc8cfef13d"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793854.001, 1798717793850003, 1798717793854.001, 1, 'w:73e2132f6640b25093aaedbc8cfef13d', 'zAZiocRHDbYzt.1', '{134904656,1074047928}', '["K-reset","wg1:e09818b756f67b80f17674761a54725a57a9ace13d142e98a3f953d608a9d502","a4a49282d8f23a3039bd48dbf621dfb0","POST","/transfers","zAZiocRHDbYzt",1798717793850.003,"2e6def7f",{},"unknown",1798717793854.001,null,null,{"layer":"network","cause":"ECONNRESET"}]', NULL);
INSERT INTO writegate.entries VALUES (4952317793867.001, NULL, NULL, 1, 'c:3f5d258807b3751dbba08de7a36da9ea', 'zAZiocRHDbYzu.1', NULL, '{"writes":["w:0b133ee425d6bdfbbe94d9fdc0fcfa21"]}', NULL);
INSERT INTO writegate.entries VALUES (4952317793867.001, 1798717793861002, NULL, 1, 'w:0b133ee425d6bdfbbe94d9fdc0fcfa21', 'zAZiocRHDbYzu.1', '{37378952,784170855,-115671338}', '["K-mutation","wg1:9922ba9f8d664d36172cfe18e0b64244c51f8e99d74c146a19f36b316026a813","a4a49282d8f23a3039bd48dbf621dfb0","POST","/graphql","zAZiocRHDbYzu",1798717793861.002,"ed80635d",{"action":"refund","route":"POST /graphql"},"applied",1798717793867.001,"\"re_1\"",{"status":200,"headers":["Content-Type","application/json","Content-Length","33","Date","Thu, 31 Dec 2026 11:49:53 GMT"]},{}]', '\x7b2264617461223a7b22726566756e64223a7b226964223a2272655f31227d7d7d');
INSERT INTO writegate.entries VALUES (8105918153876, NULL, NULL, 1, 'c:ff800089158f0c74a23958d0c087c5a8', 'zAZiocRHDbYzv', NULL, '{"writes":["w:9750de4378f54067e14c9a35ca4c64a0"]}', NULL);
INSERT INTO writegate.entries VALUES (4952318153876, NULL, NULL, 1, 'c:89f51fff3160414fbde15218ee58c046', 'zAZiocRHDbYzv', NULL, '{"writes":["w:9750de4378f54067e14c9a35ca4c64a0"]}', NULL);
INSERT INTO writegate.entries VALUES (8105917793880.001, 1798717793876000, NULL, 1, 'w:9750de4378f54067e14c9a35ca4c64a0', 'zAZiocRHDbYzv.1', '{124568747,631669532,1502314128}', '["K-tool","wg1:04ed5e3076a93fa90a004e0effc954b7f02e42c8b5abb275dbce0fb8b0ebadd6","a4a49282d8f23a3039bd48dbf621dfb0","POST","/mcp","zAZiocRHDbYzv",1798717793876,"1fead14e",{"action":"book","route":"POST /mcp","session":"c353d70fb1a6cc6ea9c007d9ee012a8e","call":{"server":"127.0.0.1:44967","wording":{}}},"applied",1798717793880.001,"\"bk_1\"",{"status":200,"headers":["Content-Type","application/json"]},{}]', '\x7b226a736f6e727063223a22322e30222c226964223a312c22726573756c74223a7b22636f6e74656e74223a5b7b2274797065223a2274657874222c2274657874223a22426f6f6b6564227d5d2c2273747275637475726564436f6e74656e74223a7b226964223a22626b5f31227d7d7d');
INSERT INTO writegate.entries VALUES (8105918153881, NULL, NULL, 1, 'a:zAZiocRHDbYzv', 'zAZiocRHDbYzw', NULL, '{"at":1798717793881}', NULL);
INSERT INTO writegate.entries VALUES (8105918153887, NULL, NULL, 1, 'c:eb6d113502cf0a0f7613db04abc8ff79', 'zAZiocRHDbYzx', NULL, '{"writes":["w:2b41f6e07082ff5d2603bc132df39aeb"]}', NULL);
INSERT INTO writegate.entries VALUES (4952318153887, NULL, NULL, 1, 'c:ae52ff8d62557fc22900ca12785e01bc', 'zAZiocRHDbYzx', NULL, '{"writes":["w:2b41f6e07082ff5d2603bc132df39aeb"]}', NULL);
INSERT INTO writegate.entries VALUES (8105917793890.001, 1798717793887000, 1798717793890.001, 1, 'w:2b41f6e07082ff5d2603bc132df39aeb', 'zAZiocRHDbYzx.1', '{-2041012595,-586383347}', '["K-error","wg1:a5bf19d4833aad9421c3730295678d6d99f32a325990090d64debb312e82ab4a","a4a49282d8f23a3039bd48dbf621dfb0","POST","/mcp","zAZiocRHDbYzx",1798717793887,"1fead14e",{"action":"book","route":"POST /mcp","session":"c353d70fb1a6cc6ea9c007d9ee012a8e","call":{"server":"127.0.0.1:44967","wording":{}}},"unknown",1798717793890.001,null,{},{"layer":"upstream","cause":"isError","error":"Oops"}]', '\x7b226572726f72223a7b226d657373616765223a224f6f7073227d7d');
INSERT INTO writegate.entries VALUES (4952317793890.001, NULL, NULL, 1, 'm:c353d70fb1a6cc6ea9c007d9ee012a8e', 'zAZiocRHDbYzx.1', NULL, '{"at":1798717793890.001}', NULL);
INSERT INTO writegate.entries VALUES (8105918153892, NULL, NULL, 1, 'a:zAZiocRHDbYzx:failed', 'zAZiocRHDbYzy', NULL, '{"at":1798717793892}', NULL);
INSERT INTO writegate.entries VALUES (4952317796267.002, 1798717794767002, 1798717796267.002, 1, 'w:47d473c3b48f79403b8d35c7d84f4a9e', 'PMxpvwYVjtHP3', '{-360767130,1912440599}', '["K-killed","wg1:e4b3cbf4bd32e62142eeb9926104260af21e395521216cf688937c4a70a077a3","a4a49282d8f23a3039bd48dbf621dfb0","POST","/transfers","PMxpvwYVjtHP3",1798717794767.002,"2e6def7f",{},"sending",1798717796267.002]', NULL);
INSERT INTO writegate.entries VALUES (8105918154767.002, NULL, NULL, 1, 'c:44723eabe7cfdc30d8785214b6296edd', 'PMxpvwYVjtHP3', NULL, '{"writes":["w:47d473c3b48f79403b8d35c7d84f4a9e"]}', NULL);

INSERT INTO writegate.writegate_format VALUES (2);

ALTER TABLE ONLY writegate.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (key);

CREATE INDEX entries_by_expiry ON writegate.entries USING btree (expires_at);

CREATE INDEX unsettled_writes ON writegate.entries USING btree (sent_at) WHERE (unknown_at IS NOT NULL);

CREATE INDEX writes_by_name ON writegate.entries USING gin (names) WITH (fastupdate=off) WHERE (names IS NOT NULL);

CREATE INDEX writes_by_time ON writegate.entries USING btree (sent_at) WHERE (sent_at IS NOT NULL);

