-- From version 2 to 3.

ALTER TABLE sample ADD COLUMN pressure REAL; -- percent of the time that any of the VM's threads waited for a core

-- Hours are counted from the Unix epoch, and named by their start. Loads are demand, in cores.
CREATE TABLE hour (
    vm         INTEGER NOT NULL,
    hour       INTEGER NOT NULL,
    mean       REAL NOT NULL,
    peak       REAL NOT NULL,
    memory_gib REAL,          -- the most that was used
    PRIMARY KEY (vm, hour)
) STRICT, WITHOUT ROWID;

-- The same for the sum of all VMs, whose peak the table above cannot tell.
CREATE TABLE fleet_hour (
    hour       INTEGER PRIMARY KEY,
    mean       REAL NOT NULL,
    peak       REAL NOT NULL,
    memory_gib REAL
) STRICT;

-- A host at the worst moment of a step in which its VMs contended for CPU, as JSON.
CREATE TABLE scene (
    slot  INTEGER NOT NULL,
    host  TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (slot, host)
) STRICT;
