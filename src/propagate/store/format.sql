-- Format 1. Times are milliseconds since 1970, and bodies are JSON.

create table identity as select lower(hex(randomblob(16))) as name;

-- A token without a system is the administrator's.
create table tokens (hash blob primary key, system text, created integer not null) without rowid;

create table scripts (version integer primary key, digest blob not null, loaded integer not null);
create table script_files (version integer not null, name text not null, text text not null);

-- The outline of each dependency that has instances or early messages.
create table dependencies (name text primary key, outline text not null) without rowid;

-- `sent` is the last `seq` that was given out, and `since` the last message in the log before the system was declared.
create table systems (
  id integer primary key, name text not null unique, sent integer not null default 0, acked integer not null default 0, since integer not null
);

-- The messages that came in. `used` is when an instance last made something of one.
create table log (
  number integer primary key autoincrement, system integer not null, id text, schema text not null, action text not null,
  body text not null, before text, is_partial integer not null, cause integer, trail text, root integer, at integer not null, used integer
);

-- The sorted hashes of the ids in each complete run of the log.
create table ids (bucket integer primary key, entries blob not null);

-- The messages that went out. An id is the system's, shifted left by 40 bits, plus the `seq`.
create table queue (
  id integer primary key, schema text not null, action text not null, body text not null, before text, dependency text not null,
  version integer not null, cause integer not null, causes text, passed text not null, root integer not null, at integer not null
);

-- An instance's time is not up while a message for it is parked: the one that it is `held_by`.
create table instances (id integer primary key autoincrement, dependency text not null, state text not null, deadline integer, held_by integer);
create index instance_deadlines on instances (deadline) where deadline is not null and held_by is null;
create index instance_holders on instances (held_by) where held_by is not null;
create index instance_dependencies on instances (dependency);

-- What each instance waits for, and has taken. The key is empty for a wait without `by`.
create table waits (dependency text, arm integer, key text, instance integer, primary key (dependency, arm, key, instance)) without rowid;
create index wait_instances on waits (instance);
create table taken (instance integer, message integer, primary key (instance, message)) without rowid;
create index taken_messages on taken (message);

-- The messages that came before an instance waited for them.
create table early (dependency text, arm integer, key text, message integer, at integer not null, primary key (dependency, arm, key, message)) without rowid;
create index early_messages on early (message);

create table tasks (
  id integer primary key autoincrement, dependency text not null, instance integer, number integer not null, command text not null,
  message integer not null, input text, is_parked integer not null default 0
);
create index task_order on tasks (dependency) where not is_parked;

-- A lane is a dependency, or the destination of a conflict. `resolution` is set by whoever wants it replayed or dropped.
-- What `is_deferred` is not at fault itself, and is tried again and again. A message that its destination has
-- refused has its `place` in the queue, and is replayed by that adaptor.
create table parked (
  id integer primary key autoincrement, lane text not null, key text, old_key text, event text not null, message integer,
  reason text not null, is_held integer not null, resolution text, at integer not null, is_deferred integer not null default 0,
  place integer unique
);
create index parked_keys on parked (lane, key);
create index parked_old_keys on parked (lane, old_key) where old_key is not null;
create index parked_deferred on parked (lane) where is_deferred;
create index parked_messages on parked (message);
create index parked_resolutions on parked (resolution) where resolution is not null;

-- The live sources, the views, and what each view's destination has been sent, by the name of the schema. `stamp` changes with a
-- source's rows. One that the script no longer has was left after a message of the log, and after a `seq` of its system.
create table live_owners (
  id integer primary key autoincrement, kind text not null, name text not null, system text not null, outline text not null,
  stamp integer not null, left_at integer, left_sent integer, wants_snapshot integer not null default false, unique (kind, name)
);

-- Their rows and indexes, as `live/row.rs` encodes them. A space is its owner's id, shifted left by 24 bits, plus a number of its own.
-- A source's row that a delivery has `written` has that one's place in the queue, and stays with a count of 0 if it was deleted so.
create table live (space integer, key blob, count integer not null, value blob, written integer, primary key (space, key)) without rowid;
create index live_deleted on live (written) where count = 0;

-- Blocks of changes that wait for a space. `total` counts them up to the end of each block.
create table live_backlog (space integer not null, total integer not null, changes blob not null, unique (space, total));

-- The rows on which a view fails.
create table live_faults (
  owner integer, identity blob, count integer not null, place text not null, reason text not null, subject text not null, message integer,
  at integer not null, primary key (owner, identity)
) without rowid;

-- Each row that a system will have once it has applied its queue, where changes to it may conflict. `seq` is that of the
-- delivery which made it, if one did, and `doubt` the one to be acknowledged before a change from this body shows that it was applied.
create table rows (
  endpoint text, key text, body text, root integer not null, seq integer not null, doubt integer not null, at integer not null,
  primary key (endpoint, key)
);
create index deleted_rows on rows (at) where body is null;

-- The rows that Debezium's events have told of. Keys that are no JSON hold the row last deleted, and the ids of truncates.
create table event_rows (endpoint text, key text, body text not null, primary key (endpoint, key)) without rowid;

-- Where each adaptor goes on reading, and how many snapshots have been asked of it.
create table sources (system text primary key, state text not null, snapshots integer not null default 0) without rowid;

-- What a database last said of a table, as JSON.
create table tables (place text primary key, description text not null) without rowid;

-- The places in adaptors' queues at which no source transaction is open, and the queues in which one is open now.
create table ends (id integer primary key);
create table holds (destination text, source text, primary key (destination, source)) without rowid;

-- The rows of captured tables, in blocks: lines of JSON that have come, or hashes of those that are gone.
create table known (id integer primary key, endpoint text not null, is_gone integer not null, rows not null);
create index known_blocks on known (endpoint, is_gone);
create table known_counts (endpoint text primary key, lines integer not null, gone integer not null) without rowid;
