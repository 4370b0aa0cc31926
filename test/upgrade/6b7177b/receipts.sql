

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

CREATE FUNCTION public.writegate_receipt(receipt text, answer jsonb DEFAULT NULL::jsonb, status integer DEFAULT 200) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO '$user', 'public'
    AS $$
BEGIN
  IF coalesce(receipt, '') = '' THEN RETURN; END IF;
  -- This fails with a duplicate key if the gateway has voided the receipt.
  INSERT INTO writegate_receipts (id, expires_at, status, answer)
  VALUES (receipt, to_timestamp(split_part(receipt, '.', 1)::bigint / 1000) + interval '7 days', coalesce(status, 200), answer);
  -- The void of an expired receipt may have been deleted.
  IF to_timestamp(split_part(receipt, '.', 1)::bigint / 1000) + interval '7 days' < clock_timestamp() THEN
    RAISE 'the Write-Receipt has expired';
  END IF;
END $$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE public.credits (
    id integer NOT NULL,
    cents integer,
    receipt text
);

CREATE SEQUENCE public.credits_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE public.credits_id_seq OWNED BY public.credits.id;

CREATE TABLE public.writegate_receipts (
    id text NOT NULL COLLATE pg_catalog."C",
    expires_at timestamp with time zone NOT NULL,
    status integer,
    answer jsonb,
    record text,
    body bytea,
    CONSTRAINT writegate_receipts_status_check CHECK (((status >= 200) AND (status <= 299)))
);

ALTER TABLE ONLY public.credits ALTER COLUMN id SET DEFAULT nextval('public.credits_id_seq'::regclass);

INSERT INTO public.credits VALUES (1, 1, '1798717801182.82aca458-4a9e-4c49-9fcf-cb77fa45c86b');
INSERT INTO public.credits VALUES (2, 2, '1798717801221.6b6b1343-f451-478f-96dc-dfd44fdbf8aa');
INSERT INTO public.credits VALUES (4, 4, '1798717801419.5b3618a0-d06d-4ba0-887e-a994017e75d4');

INSERT INTO public.writegate_receipts VALUES ('1798717801182.82aca458-4a9e-4c49-9fcf-cb77fa45c86b', '2027-01-07 11:50:01+00', 201, '{"id": 1}', NULL, NULL);
INSERT INTO public.writegate_receipts VALUES ('1798717801221.6b6b1343-f451-478f-96dc-dfd44fdbf8aa', '2027-01-07 11:50:01+00', 201, '{"id": 2}', NULL, NULL);
INSERT INTO public.writegate_receipts VALUES ('1798717801247.d773dccc-8b02-4886-9c86-3cbfa6084c82', '2027-01-07 11:50:01+00', NULL, NULL, NULL, NULL);
INSERT INTO public.writegate_receipts VALUES ('1798717801419.5b3618a0-d06d-4ba0-887e-a994017e75d4', '2027-01-07 11:50:01+00', 201, '{"id": 4}', NULL, NULL);
INSERT INTO public.writegate_receipts VALUES ('w:9b537f5771b89b761a23c8321d2b2579', '2126-12-07 11:50:01.583+00', NULL, NULL, '["job-41","wg1:5c6b45e5f6c24d2f3b071df2f6f600c7cf0fd13fe071feeb52f76e31769df00d","e0ede9333dfe4b60d09de333c810fb40","POST","/refund","c0f1339f-bd90-4754-b235-a3df29ba15fe",1798717801582,"2e6def7ff",{"action":"refund","localId":true},"applied",1798717801583,"\"re_41\"",{},{}]', '\x7b226964223a2272655f3431227d');
INSERT INTO public.writegate_receipts VALUES ('c:2bd12d6ff10d282386105b2ec1049c4a', '2126-12-07 11:50:01.583+00', NULL, NULL, '{"writes":["w:9b537f5771b89b761a23c8321d2b2579"]}', NULL);
INSERT INTO public.writegate_receipts VALUES ('w:4a1c87cd000ac1bfda2434fd43caa5d4', '2126-12-07 11:50:01.587+00', NULL, NULL, '["f904bfba-c847-4fac-b363-fdf8a2cb36d9","wg1:04100234459740b939cc08c137908e5a8bc390da216995f01e0c3b93bb42e8e6","2278c80905ba26a55687b7cdb8ba7b9a","POST","/send%20mail","2e2e8d40-ad26-43e9-bad2-12053e9f1343",1798717801586,"2e6def7ff",{"minted":true,"action":"send mail"},"applied",1798717801587,null,{},{}]', '\x2273656e7422');
INSERT INTO public.writegate_receipts VALUES ('c:d35d569c336f1bef9ad7c7bb068057dc', '2126-12-07 11:50:01.587+00', NULL, NULL, '{"writes":["w:4a1c87cd000ac1bfda2434fd43caa5d4"]}', NULL);
INSERT INTO public.writegate_receipts VALUES ('w:5b9dae7332b223e5ee9740e9918719b1', '2126-12-07 11:50:01.589+00', NULL, NULL, '["7","wg1:ebb71accc1936bfeee70df0a02220bc17bf82d0da6fe4ec807ac2b540cacdb40","2278c80905ba26a55687b7cdb8ba7b9a","POST","/upload","7696ec84-a90d-4a11-996f-7a81f2f606e3",1798717801588.001,"2e6def7ff",{"action":"upload","localId":true},"applied",1798717801589,null,{},{}]', '\x');
INSERT INTO public.writegate_receipts VALUES ('c:2554ca0d9e63bc834c8dd4ba984a5779', '2126-12-07 11:50:01.589+00', NULL, NULL, '{"writes":["w:5b9dae7332b223e5ee9740e9918719b1"]}', NULL);
INSERT INTO public.writegate_receipts VALUES ('c:6f37941913fdda037b5ab2a00c6b40b7', '1970-01-01 00:00:00+00', NULL, NULL, NULL, NULL);
INSERT INTO public.writegate_receipts VALUES ('w:2c0f3e52cf6c51f4193d4830953cd07b', '2126-12-07 11:50:01.593+00', NULL, NULL, '["job-42","wg1:cdc639603daadaf7b730f8e80610d55beb727bc72b0be0ca284ef9f485ab9c89","2278c80905ba26a55687b7cdb8ba7b9a","POST","/rotate","6dccd09a-d7b1-4fbc-be87-2545986a91b7",1798717801592.001,"2e6def7ff",{"action":"rotate","localId":true},"applied",1798717801593,"\"key_1\"",null,{"seal":"request"}]', '\x464e3f61db0c9c2df1d6bc4f7a509d0a81908f68e8d8372c5bb0577eedbe58dd84c35d4db7f2b4afa07e824637a5387bb8f635781c953144695be2a34d612b325c9fb04c9f58f27e7abfada5bdf17d89');
INSERT INTO public.writegate_receipts VALUES ('c:34fe906ff94eae1ebe092b8242f40332', '2126-12-07 11:50:01.593+00', NULL, NULL, '{"writes":["w:2c0f3e52cf6c51f4193d4830953cd07b"]}', NULL);

SELECT pg_catalog.setval('public.credits_id_seq', 4, true);

ALTER TABLE ONLY public.writegate_receipts
    ADD CONSTRAINT writegate_receipts_pkey PRIMARY KEY (id);

CREATE INDEX writegate_receipts_expires_at ON public.writegate_receipts USING btree (expires_at);

