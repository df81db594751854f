-- A PostgreSQL prediction log of schema version 2. Never edit it: every release must open it.
CREATE TABLE public.logitserve_rejections (
    model text NOT NULL,
    day date NOT NULL,
    version text NOT NULL,
    field text NOT NULL,
    row_count bigint NOT NULL
);
CREATE TABLE public.logitserve_schema (
    version integer NOT NULL
);
CREATE TABLE public.logitserve_writers (
    id text NOT NULL,
    batch_number bigint NOT NULL
);
CREATE TABLE public.outcomes (
    "time" timestamp without time zone NOT NULL,
    model text NOT NULL,
    id text NOT NULL,
    outcome text NOT NULL,
    predicted_on date DEFAULT '0001-01-01'::date NOT NULL,
    matched boolean DEFAULT false NOT NULL
);
CREATE TABLE public.predictions (
    key bigint NOT NULL,
    "time" timestamp without time zone NOT NULL,
    model text NOT NULL,
    version text NOT NULL,
    id text,
    features text NOT NULL,
    probabilities text NOT NULL,
    prediction text NOT NULL,
    threshold double precision,
    monitored boolean DEFAULT true NOT NULL
);
CREATE SEQUENCE public.predictions_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.predictions_key_seq OWNED BY public.predictions.key;
ALTER TABLE ONLY public.predictions ALTER COLUMN key SET DEFAULT nextval('public.predictions_key_seq'::regclass);
INSERT INTO public.logitserve_rejections VALUES ('exam', '2026-02-05', '000000000000', 'mark1', 3);
INSERT INTO public.logitserve_schema VALUES (2);
INSERT INTO public.logitserve_writers VALUES ('63bec5d9facd4498b2fd7749301b44e2', 3);
INSERT INTO public.logitserve_writers VALUES ('00000000000000000000000000000000', 1);
INSERT INTO public.outcomes VALUES ('2026-01-01 09:30:00', 'exam', 'unknown', 'pass', '0001-01-01', false);
INSERT INTO public.outcomes VALUES ('2026-01-31 09:30:00', 'exam', 'what-if', 'pass', '0001-01-01', false);
INSERT INTO public.outcomes VALUES ('2026-01-01 09:30:00', 'exam', 'early', 'pass', '2026-01-05', true);
INSERT INTO public.outcomes VALUES ('2026-01-31 09:30:00', 'exam', 'between', 'pass', '2026-01-05', true);
INSERT INTO public.outcomes VALUES ('2026-02-28 09:30:00', 'exam', 'after', 'pass', '2026-02-05', true);
INSERT INTO public.predictions VALUES (1, '2026-01-05 09:30:00', 'exam', '10f129aa6c03', 'early', '{"mark1":40.0,"mark2":70.0}', '{"fail":0.637331724956345,"pass":0.36266827504365495}', 'fail', 0.5, true);
INSERT INTO public.predictions VALUES (2, '2026-01-05 09:30:00', 'exam', '10f129aa6c03', 'between', '{"mark1":43.0,"mark2":70.0}', '{"fail":0.5655877317725387,"pass":0.4344122682274613}', 'fail', 0.5, true);
INSERT INTO public.predictions VALUES (3, '2026-01-05 09:30:00', 'exam', '10f129aa6c03', 'after', '{"mark1":46.0,"mark2":70.0}', '{"fail":0.4909862565701895,"pass":0.5090137434298105}', 'pass', 0.5, true);
INSERT INTO public.predictions VALUES (4, '2026-01-10 09:30:00', 'exam', '10f129aa6c03', 'between', '{"mark1":40.0,"mark2":70.0}', '{"fail":0.637331724956345,"pass":0.36266827504365495}', 'fail', 0.5, false);
INSERT INTO public.predictions VALUES (5, '2026-01-10 09:30:00', 'exam', '10f129aa6c03', 'what-if', '{"mark1":43.0,"mark2":70.0}', '{"fail":0.5655877317725387,"pass":0.4344122682274613}', 'fail', 0.5, false);
INSERT INTO public.predictions VALUES (6, '2026-02-05 09:30:00', 'exam', '10f129aa6c03', 'early', '{"mark1":40.0,"mark2":70.0}', '{"fail":0.637331724956345,"pass":0.36266827504365495}', 'fail', 0.5, true);
INSERT INTO public.predictions VALUES (7, '2026-02-05 09:30:00', 'exam', '10f129aa6c03', 'between', '{"mark1":43.0,"mark2":70.0}', '{"fail":0.5655877317725387,"pass":0.4344122682274613}', 'fail', 0.5, true);
INSERT INTO public.predictions VALUES (8, '2026-02-05 09:30:00', 'exam', '10f129aa6c03', 'after', '{"mark1":46.0,"mark2":70.0}', '{"fail":0.4909862565701895,"pass":0.5090137434298105}', 'pass', 0.5, true);
SELECT pg_catalog.setval('public.predictions_key_seq', 8, true);
ALTER TABLE ONLY public.logitserve_rejections
    ADD CONSTRAINT logitserve_rejections_pkey PRIMARY KEY (model, day, version, field);
ALTER TABLE ONLY public.logitserve_writers
    ADD CONSTRAINT logitserve_writers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.outcomes
    ADD CONSTRAINT outcomes_pkey PRIMARY KEY (model, predicted_on, id);
ALTER TABLE ONLY public.predictions
    ADD CONSTRAINT predictions_pkey PRIMARY KEY (key);
CREATE INDEX outcomes_by_time ON public.outcomes USING btree (model, "time");
CREATE INDEX outcomes_unmatched ON public.outcomes USING btree (model) WHERE (NOT matched);
CREATE INDEX predictions_by_id ON public.predictions USING btree (model, id, "time");
CREATE INDEX predictions_by_time ON public.predictions USING btree (model, "time", key, id, monitored);
