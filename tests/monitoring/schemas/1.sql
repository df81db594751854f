-- A SQLite prediction log of schema version 1. Never edit it: every release must open it.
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
INSERT INTO "logitserve_writers" VALUES('00000000000000000000000000000000',1);
CREATE TABLE outcomes (
	time DATETIME NOT NULL,
	model TEXT NOT NULL,
	id TEXT NOT NULL,
	outcome TEXT NOT NULL,
	PRIMARY KEY (model, id)
)
 WITHOUT ROWID

;
INSERT INTO "outcomes" VALUES('2027-01-07 06:48:51.305495','exam','s0','fail');
INSERT INTO "outcomes" VALUES('2027-01-07 06:48:51.305495','exam','s1','pass');
INSERT INTO "outcomes" VALUES('2027-01-07 06:48:51.305495','exam','s10','pass');
INSERT INTO "outcomes" VALUES('2027-01-07 06:48:51.305495','exam','s11','pass');
INSERT INTO "outcomes" VALUES('2027-01-07 06:48:51.305495','exam','s2','pass');
INSERT INTO "outcomes" VALUES('2027-01-07 06:48:51.305495','exam','s3','pass');
INSERT INTO "outcomes" VALUES('2027-01-07 06:48:51.305495','exam','s4','fail');
INSERT INTO "outcomes" VALUES('2027-01-07 06:48:51.305495','exam','s5','pass');
INSERT INTO "outcomes" VALUES('2027-01-07 06:48:51.305495','exam','s6','pass');
INSERT INTO "outcomes" VALUES('2027-01-07 06:48:51.305495','exam','s7','pass');
INSERT INTO "outcomes" VALUES('2027-01-07 06:48:51.305495','exam','s8','fail');
INSERT INTO "outcomes" VALUES('2027-01-07 06:48:51.305495','exam','s9','pass');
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
INSERT INTO "predictions" VALUES(1,'2027-01-04 09:30:00.000000','exam','5beef6298b06','s0','{"mark1":30.0,"mark2":90.0}','{"fail":0.19173085919904265,"pass":0.8082691408009574}','pass',0.5,1);
INSERT INTO "predictions" VALUES(2,'2027-01-04 09:30:00.000000','exam','5beef6298b06','s1','{"mark1":35.0,"mark2":86.0}','{"fail":0.20780425814539477,"pass":0.7921957418546052}','pass',0.5,1);
INSERT INTO "predictions" VALUES(3,'2027-01-04 09:30:00.000000','exam','5beef6298b06','s2','{"mark1":40.0,"mark2":82.0}','{"fail":0.2248502876071886,"pass":0.7751497123928115}','pass',0.5,1);
INSERT INTO "predictions" VALUES(4,'2027-01-04 09:30:00.000000','exam','5beef6298b06','s3','{"mark1":45.0,"mark2":78.0}','{"fail":0.24286591728130846,"pass":0.7571340827186915}','pass',0.5,1);
INSERT INTO "predictions" VALUES(5,'2027-01-04 09:30:00.000000','exam','5beef6298b06','s4','{"mark1":50.0,"mark2":74.0}','{"fail":0.26183742286494854,"pass":0.7381625771350514}','pass',0.5,1);
INSERT INTO "predictions" VALUES(6,'2027-01-04 09:30:00.000000','exam','5beef6298b06','s5','{"mark1":55.0,"mark2":70.0}','{"fail":0.281739433032487,"pass":0.7182605669675131}','pass',0.5,1);
INSERT INTO "predictions" VALUES(7,'2027-01-04 09:30:00.000000','exam','5beef6298b06','s6','{"mark1":60.0,"mark2":66.0}','{"fail":0.30253418592996895,"pass":0.697465814070031}','pass',0.5,1);
INSERT INTO "predictions" VALUES(8,'2027-01-04 09:30:00.000000','exam','5beef6298b06','s7','{"mark1":65.0,"mark2":62.0}','{"fail":0.3241710564257822,"pass":0.6758289435742177}','pass',0.5,1);
INSERT INTO "predictions" VALUES(9,'2027-01-04 09:30:00.000000','exam','5beef6298b06','s8','{"mark1":70.0,"mark2":58.0}','{"fail":0.34658641037385324,"pass":0.6534135896261467}','pass',0.5,1);
INSERT INTO "predictions" VALUES(10,'2027-01-04 09:30:00.000000','exam','5beef6298b06','s9','{"mark1":75.0,"mark2":54.0}','{"fail":0.3697038322506093,"pass":0.6302961677493907}','pass',0.5,1);
INSERT INTO "predictions" VALUES(11,'2027-01-04 09:30:00.000000','exam','5beef6298b06','s10','{"mark1":80.0,"mark2":50.0}','{"fail":0.3934347576952514,"pass":0.6065652423047486}','pass',0.5,1);
INSERT INTO "predictions" VALUES(12,'2027-01-04 09:30:00.000000','exam','5beef6298b06','s11','{"mark1":85.0,"mark2":46.0}','{"fail":0.4176795232366001,"pass":0.5823204767633999}','pass',0.5,1);
CREATE INDEX predictions_by_time ON predictions (model, time, "key");
CREATE INDEX outcomes_by_time ON outcomes (model, time);
COMMIT;
