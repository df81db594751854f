-- A SQLite prediction log of schema version 1, written by the service of 0.2.0, with its times set back. Never edit it: every release must open it.
BEGIN TRANSACTION;
CREATE TABLE logitserve_schema (
	version INTEGER NOT NULL
);
INSERT INTO "logitserve_schema" VALUES(1);
CREATE TABLE logitserve_writers (
	id TEXT NOT NULL,
	batch_number BIGINT NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "logitserve_writers" VALUES('b7f11c1c775949958369e49cc6df01e6',3);
CREATE TABLE outcomes (
	time DATETIME NOT NULL,
	model TEXT NOT NULL,
	id TEXT NOT NULL,
	outcome TEXT NOT NULL,
	PRIMARY KEY (model, id)
)
 WITHOUT ROWID
;
INSERT INTO "outcomes" VALUES('2026-02-28 09:30:00.000000','exam','after','pass');
INSERT INTO "outcomes" VALUES('2026-01-31 09:30:00.000000','exam','between','pass');
INSERT INTO "outcomes" VALUES('2026-01-01 09:30:00.000000','exam','early','pass');
INSERT INTO "outcomes" VALUES('2026-01-01 09:30:00.000000','exam','unknown','pass');
INSERT INTO "outcomes" VALUES('2026-01-31 09:30:00.000000','exam','what-if','pass');
CREATE TABLE predictions (
	"key" INTEGER NOT NULL,
	time DATETIME NOT NULL,
	model TEXT NOT NULL,
	version TEXT NOT NULL,
	id TEXT,
	features TEXT NOT NULL,
	probabilities TEXT NOT NULL,
	prediction TEXT NOT NULL,
	threshold DOUBLE,
	monitored BOOLEAN DEFAULT 1 NOT NULL,
	PRIMARY KEY ("key")
);
INSERT INTO "predictions" VALUES(1,'2026-01-05 09:30:00.000000','exam','10f129aa6c03','early','{"mark1":40.0,"mark2":70.0}','{"fail":0.637331724956345,"pass":0.36266827504365495}','fail',0.5,1);
INSERT INTO "predictions" VALUES(2,'2026-01-05 09:30:00.000000','exam','10f129aa6c03','between','{"mark1":43.0,"mark2":70.0}','{"fail":0.5655877317725387,"pass":0.4344122682274613}','fail',0.5,1);
INSERT INTO "predictions" VALUES(3,'2026-01-05 09:30:00.000000','exam','10f129aa6c03','after','{"mark1":46.0,"mark2":70.0}','{"fail":0.4909862565701895,"pass":0.5090137434298105}','pass',0.5,1);
INSERT INTO "predictions" VALUES(4,'2026-01-10 09:30:00.000000','exam','10f129aa6c03','between','{"mark1":40.0,"mark2":70.0}','{"fail":0.637331724956345,"pass":0.36266827504365495}','fail',0.5,0);
INSERT INTO "predictions" VALUES(5,'2026-01-10 09:30:00.000000','exam','10f129aa6c03','what-if','{"mark1":43.0,"mark2":70.0}','{"fail":0.5655877317725387,"pass":0.4344122682274613}','fail',0.5,0);
INSERT INTO "predictions" VALUES(6,'2026-02-05 09:30:00.000000','exam','10f129aa6c03','early','{"mark1":40.0,"mark2":70.0}','{"fail":0.637331724956345,"pass":0.36266827504365495}','fail',0.5,1);
INSERT INTO "predictions" VALUES(7,'2026-02-05 09:30:00.000000','exam','10f129aa6c03','between','{"mark1":43.0,"mark2":70.0}','{"fail":0.5655877317725387,"pass":0.4344122682274613}','fail',0.5,1);
INSERT INTO "predictions" VALUES(8,'2026-02-05 09:30:00.000000','exam','10f129aa6c03','after','{"mark1":46.0,"mark2":70.0}','{"fail":0.4909862565701895,"pass":0.5090137434298105}','pass',0.5,1);
CREATE INDEX predictions_by_time ON predictions (model, time, "key");
CREATE INDEX outcomes_by_time ON outcomes (model, time);
COMMIT;
