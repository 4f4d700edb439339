CREATE SCHEMA _rowsift;
CREATE TABLE _rowsift.pipelines (
    pipeline character varying(255) NOT NULL,
    format integer,
    epoch bigint,
    progress text
);
CREATE TABLE _rowsift.tables (
    pipeline character varying(255) NOT NULL,
    id character varying(512) NOT NULL,
    state text,
    layout text
);
CREATE TABLE public.orders (
    id integer NOT NULL,
    region text,
    _rowsift_deleted boolean DEFAULT false
);
CREATE TABLE public."orders_JOURNAL_1798910044_1" (
    _rowsift_seq bigint NOT NULL,
    _rowsift_op character varying(8),
    _rowsift_committed_at timestamp with time zone,
    _rowsift_unknown text,
    id integer,
    region text
);
INSERT INTO _rowsift.pipelines VALUES ('default', 1, 1, '{"checkpoint":{"pipelineId":"e404a77312e3","sequence":1,"mergeable":1,"position":"0/2008858","receipt":"{\"lineage\":{\"system\":\"7726259806437231230\",\"timeline\":1},\"slotMade\":true}","committedAt":1798910045080.496},"merged":0,"pending":{"public.orders":1}}');
INSERT INTO _rowsift.tables VALUES ('default', 'public.orders', '{"id":"public.orders","phase":"streaming","addedAt":1798910044,"generation":1,"table":{"id":"public.orders","schema":"public","name":"orders","origin":"16388","columns":[{"id":"16388.1","name":"id","type":{"kind":"integer","bits":32},"sourceType":"integer","comparison":"ordered"},{"id":"16388.2","name":"region","type":{"kind":"text"},"sourceType":"text","comparison":"ordered"}],"stableColumnIds":true,"key":["id"],"oldRows":"key","fingerprint":"{\"oid\":16388,\"slots\":2,\"partitioned\":false,\"files\":{\"16388\":\"16388\"},\"columns\":{\"16388.1\":{\"number\":1,\"typeOid\":23,\"modifier\":-1,\"version\":\"757\"},\"16388.2\":{\"number\":2,\"typeOid\":25,\"modifier\":-1,\"collation\":\"\\\"default\\\"\",\"version\":\"757\"}},\"spellings\":{},\"membership\":\"16416/762\"}"},"target":{"id":"public.orders","schema":"public","name":"orders","columns":[{"id":"16388.1","name":"id","type":{"kind":"integer","bits":32}},{"id":"16388.2","name":"region","type":{"kind":"text"}}],"key":[0],"metadata":{"deleted":"_rowsift_deleted"},"ifExists":"fail","droppedColumns":"keep","archive":false},"rules":{"filter":"\"region\" = ''eu''","masks":{"16388.1":"","16388.2":""},"memory":"{\"rules\":\"D3Odlt2wuHk3_i7iRZc5fHnUdEp1bfGgUTuw4DKJ-Yc\",\"origin\":\"16388\",\"columns\":[{\"id\":\"16388.1\",\"name\":\"id\",\"treatment\":\"clear\"},{\"id\":\"16388.2\",\"name\":\"region\",\"treatment\":\"clear\"}],\"filter\":{\"sql\":\"\\\"region\\\" = ''eu''\",\"columns\":[{\"id\":\"16388.2\",\"name\":\"region\",\"type\":{\"kind\":\"text\"},\"sourceType\":\"text\",\"comparison\":\"ordered\"}],\"replaced\":0}}"}}', '{"live":{"id":"public.orders","schema":"public","name":"orders","columns":[{"id":"16388.1","name":"id","type":{"kind":"integer","bits":32}},{"id":"16388.2","name":"region","type":{"kind":"text"}}],"key":[0],"metadata":{"deleted":"_rowsift_deleted"},"ifExists":"fail","droppedColumns":"keep","archive":false},"journals":[{"schema":"public","name":"orders_JOURNAL_1798910044_1","columns":{"16388.1":"id","16388.2":"region"}}],"base":0}');
INSERT INTO public.orders VALUES (1, 'eu', false);
INSERT INTO public.orders VALUES (2, 'eu', false);
INSERT INTO public."orders_JOURNAL_1798910044_1" VALUES (1, 'delete', '2027-01-02 17:14:05.080496+00', NULL, 2, NULL);
ALTER TABLE ONLY _rowsift.pipelines
    ADD CONSTRAINT pipelines_pkey PRIMARY KEY (pipeline);
ALTER TABLE ONLY _rowsift.tables
    ADD CONSTRAINT tables_pkey PRIMARY KEY (pipeline, id);
ALTER TABLE ONLY public."orders_JOURNAL_1798910044_1"
    ADD CONSTRAINT "orders_JOURNAL_1798910044_1_pkey" PRIMARY KEY (_rowsift_seq);
ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);
