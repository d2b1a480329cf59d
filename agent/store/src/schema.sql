-- Version 1. `UPGRADES` in open.rs lead from here to the present version.

CREATE TABLE setting (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;

CREATE TABLE vm (
    key        INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    name       TEXT NOT NULL,
    vcpus      INTEGER,
    memory_gib REAL,
    last_block INTEGER NOT NULL
) STRICT;

CREATE TABLE model (
    vm     INTEGER PRIMARY KEY REFERENCES vm ON DELETE CASCADE,
    fitted TEXT NOT NULL
) STRICT;

-- A block is 32 consecutive slots. In this order one step of every VM, and every step of one VM, both lie on few pages.
CREATE TABLE block (
    block INTEGER PRIMARY KEY
) STRICT;

CREATE TABLE sample (
    block  INTEGER NOT NULL,
    vm     INTEGER NOT NULL,
    slot   INTEGER NOT NULL,
    usage  REAL NOT NULL,
    demand REAL,             -- null where it equals usage
    ready  REAL,             -- percent, null where unavailable
    here   INTEGER NOT NULL, -- 1 if measured on this host, 0 if seeded or handed over
    PRIMARY KEY (block, vm, slot)
) STRICT, WITHOUT ROWID;
