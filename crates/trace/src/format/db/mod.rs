//! `debug.db`: the trace as plain SQLite, in the schema of `schema.sql`.

mod batch;
mod findings;
mod records;

use std::io;
use std::path::Path;

use rusqlite::{Connection, params};

use self::batch::{Batch, row};
pub use self::findings::lend_findings;
use self::records::Records;
use crate::op::{MemoryKind, Names, Subject};
use crate::read::{Change, Memory, Streams};
use crate::store::catalog::Buffer;
use crate::{Body, Ending, Event, SiteId, Trace};

/// The schema's version, which a database has as its `user_version`.
pub const VERSION: i32 = 2;
/// The tables and views.
pub const SCHEMA: &str = concat!(
    include_str!("schema.sql"),
    "\n",
    include_str!("findings.sql")
);

/// Fills the empty file at `path`.
pub fn write(trace: &Trace, path: &Path) -> io::Result<()> {
    let fill = || {
        let db = Connection::open(path)?;
        // A row may come before the one that it refers to, or have lost it to damage.
        db.pragma_update(None, "foreign_keys", false)?;
        // A file that is left half written is thrown away, so it needs no journal of its own.
        db.execute_batch(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN",
        )?;
        db.pragma_update(None, "user_version", VERSION)?;
        db.execute_batch(SCHEMA)?;
        write_records(&db, trace)?;
        let damage = findings::write(&db, trace.directory(), Some(trace))?;
        write_run(&db, trace, damage)?;
        Ok(db.execute_batch("COMMIT")?)
    };
    fill().map_err(io::Error::other::<Box<dyn std::error::Error + Send + Sync>>)
}

/// SQLite's integers are signed. Only a size that no call could succeed with is beyond them.
fn int(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

fn write_run(db: &Connection, trace: &Trace, damage: Vec<String>) -> rusqlite::Result<()> {
    let (catalog, run) = (&trace.catalog, &trace.catalog.run);
    let (status, signal) = match catalog.ending {
        Some(Ending::Exited(status)) => (status, None),
        Some(Ending::Signalled(signal)) => (None, Some(signal)),
        _ => (None, None),
    };
    db.execute(
        "INSERT INTO run VALUES (?, ?, ?, ?, ?, nullif(?, ''), ?, ?, ?, ?, ?, nullif(?, ''))",
        params![
            run.program,
            run.command_line(),
            run.directory,
            run.pid,
            run.clock(0).to_string(),
            catalog.backend,
            trace.ending(),
            status,
            signal,
            catalog.ended.map(int),
            int(catalog.dropped.records),
            [trace.notices(), damage].concat().join("\n"),
        ],
    )?;
    for (id, name) in (0..).zip(&catalog.devices) {
        db.execute("INSERT INTO devices VALUES (?, ?)", (id, name))?;
    }
    for it in &run.settings {
        db.execute(
            "INSERT INTO settings VALUES (?, ?, ?)",
            (&it.key, &it.value, &it.origin),
        )?;
    }
    let mut sites =
        db.prepare("INSERT INTO sites VALUES (?, nullif(?, ''), nullif(?, ''), nullif(?, 0))")?;
    let mut frames =
        db.prepare("INSERT INTO frames VALUES (?, ?, ?, nullif(?, ''), nullif(?, 0))")?;
    for (id, site) in &catalog.sites {
        sites.execute((id.get(), &site.function, &site.file, site.line))?;
        for (position, frame) in (0..).zip(catalog.stack(site)) {
            frames.execute((id.get(), position, &frame.function, &frame.file, frame.line))?;
        }
    }
    Ok(())
}

fn write_records(db: &Connection, trace: &Trace) -> io::Result<()> {
    let catalog = &trace.catalog;
    let prepare = |sql: &str| db.prepare(sql).map_err(io::Error::other);
    let mut threads = prepare("INSERT OR REPLACE INTO threads VALUES (?, ?)")?;
    let (mut times, mut buffers) = (Batch::new(db, "device_times"), Batch::new(db, "buffers"));
    let mut insert_buffer = |buffer: &Buffer, freed: Option<u64>| {
        let Buffer {
            allocation,
            site,
            time,
        } = *buffer;
        let memory = match allocation.kind {
            MemoryKind::Device => "device",
            MemoryKind::Pinned => "pinned",
            MemoryKind::Managed => "managed",
            MemoryKind::Global => "global",
            MemoryKind::Part(_) => "part",
        };
        let (id, name) = (
            allocation.buffer.0,
            catalog.name(Subject::Buffer(allocation.buffer)),
        );
        buffers.push(row![
            id,
            name,
            allocation.bytes,
            memory,
            site.map(SiteId::get),
            time,
            freed
        ])
    };
    let mut records = Records::new(db).map_err(io::Error::other)?;
    let (mut memory, mut streams) = (Memory::at_start(catalog), Streams::default());

    let mut insert = |event: &Event<'_>| {
        records.insert(event)?;
        if let Body::Thread { thread, name } = event.body {
            threads.execute((thread.get(), name))?;
        }
        if catalog.timed
            && let Some((span, Some(call))) = streams.apply(event)
        {
            times.push(row![call, span.start, span.duration])?;
        }
        let mut result = Ok(());
        memory.apply(event, |change, buffer| {
            if change == Change::Freed && result.is_ok() {
                result = insert_buffer(buffer, Some(event.time));
            }
        });
        result
    };
    trace.each(|event| insert(event).map_err(io::Error::other))?;
    memory
        .live()
        .try_for_each(|buffer| insert_buffer(buffer, None))
        .and_then(|()| buffers.flush())
        .and_then(|()| times.flush())
        .and_then(|()| records.flush())
        .map_err(io::Error::other)
}
