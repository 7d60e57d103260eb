//! `debug.db`: the trace as plain SQLite, in the schema of `schema.sql`.

use std::io;
use std::path::Path;

use rusqlite::{Connection, Statement, ToSql, params};

use super::jsonl::Fields;
use crate::op::{MemoryKind, Names, Op, Subject};
use crate::trace::read::{Change, Kind, Memory, Streams, direction_name};
use crate::trace::store::catalog::Buffer;
use crate::trace::{Body, Ending, Event, SiteId, Trace};

/// The schema's version, which a database has as its `user_version`.
pub const VERSION: i32 = 1;
/// The tables and views.
pub const SCHEMA: &str = include_str!("schema.sql");

/// The columns of `records` that every kind has.
const COMMON: &str = "id, parent, kind, time_ns, duration_ns, thread, depth, level, channels, name, text, site, result, failed";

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
        write_run(&db, trace)?;
        Ok(db.execute_batch("COMMIT")?)
    };
    fill().map_err(io::Error::other::<Box<dyn std::error::Error + Send + Sync>>)
}

/// SQLite's integers are signed. Only a size that no call could succeed with is beyond them.
fn int(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

fn write_run(db: &Connection, trace: &Trace) -> rusqlite::Result<()> {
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
            trace.notices().join("\n"),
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
    let mut times = prepare("INSERT OR REPLACE INTO device_times VALUES (?, ?, ?)")?;
    let mut buffers = prepare("INSERT OR REPLACE INTO buffers VALUES (?, ?, ?, ?, ?, ?, ?)")?;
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
        };
        let (id, name) = (
            allocation.buffer.0,
            catalog.name(Subject::Buffer(allocation.buffer)),
        );
        buffers.execute((
            id,
            name,
            int(allocation.bytes),
            memory,
            site.map(SiteId::get),
            int(time),
            freed.map(int),
        ))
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
            times.execute((int(call), int(span.start), int(span.duration)))?;
        }
        let mut result = Ok(0);
        memory.apply(event, |change, buffer| {
            if change == Change::Freed && result.is_ok() {
                result = insert_buffer(buffer, Some(event.time));
            }
        });
        result
    };
    trace.each(|event| insert(event).map(drop).map_err(io::Error::other))?;
    memory
        .live()
        .try_for_each(|buffer| insert_buffer(buffer, None).map(drop))
        .map_err(io::Error::other)
}

/// A statement for each shape of row, since binding a NULL costs as much as binding a value.
struct Records<'db> {
    statement: Statement<'db>,
    call: Statement<'db>,
    launch: Statement<'db>,
    copy: Statement<'db>,
    leave: Statement<'db>,
    text: String,
}

impl<'db> Records<'db> {
    fn new(db: &'db Connection) -> rusqlite::Result<Self> {
        let prepare = |more: &str| {
            let columns = format!("{COMMON}, {more}");
            let values = ", ?".repeat(columns.matches(',').count());
            db.prepare(&format!(
                "INSERT INTO records ({columns}) VALUES (?{values})"
            ))
        };
        Ok(Self {
            statement: prepare("fields")?,
            call: prepare("device, stream, bytes")?,
            launch: prepare(
                "device, stream, kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes",
            )?,
            copy: prepare("device, stream, bytes, direction, source, destination")?,
            leave: db.prepare("UPDATE records SET duration_ns = ?, result = nullif(?, ''), failed = ? WHERE id = ?")?,
            text: String::new(),
        })
    }

    fn insert(&mut self, event: &Event<'_>) -> rusqlite::Result<()> {
        if let Body::Leave {
            statement,
            panicked,
        } = event.body
        {
            return self
                .leave
                .execute((
                    event.duration.map(int),
                    statement.text,
                    panicked,
                    int(event.id),
                ))
                .map(drop);
        }
        let kind = match event.kind() {
            None => return Ok(()),
            Some(Kind::Call) => "call",
            Some(Kind::Scope) => "scope",
            Some(Kind::Message) => "message",
        };
        self.text.clear();
        event.write_text(&mut self.text);
        let common = params![
            int(event.id),
            event.parent.map(int),
            kind,
            int(event.time),
            event.duration.map(int),
            event.thread.get(),
            event.depth(),
            event.level().to_i8(),
            event.channels().bits(),
            event.name(),
            self.text,
            event.site_id().map(SiteId::get),
            event.status.map(|status| &status.name),
            event.is_failure(),
        ];
        let run = |statement: &mut Statement<'_>, more: &[&dyn ToSql]| {
            statement
                .execute(rusqlite::params_from_iter(common.iter().chain(more)))
                .map(drop)
        };
        let (device, stream) = event.stream().map(|it| (it.device, it.index)).unzip();
        match event.op() {
            Some(Op::Launch(launch)) => {
                let ([gx, gy, gz], [bx, by, bz]) = (launch.grid, launch.block);
                run(
                    &mut self.launch,
                    params![
                        device,
                        stream,
                        event.kernel(),
                        gx,
                        gy,
                        gz,
                        bx,
                        by,
                        bz,
                        launch.shared
                    ],
                )
            }
            Some(Op::Copy(copy)) => {
                let [from, to] = [copy.from, copy.to].map(|place| place.buffer().map(|id| id.0));
                run(
                    &mut self.copy,
                    params![
                        device,
                        stream,
                        int(copy.bytes),
                        direction_name(copy.direction),
                        from,
                        to
                    ],
                )
            }
            Some(_) => run(
                &mut self.call,
                params![device, stream, event.bytes().map(int)],
            ),
            None => {
                let fields = (!event.fields().is_empty())
                    .then(|| serde_json::to_string(&Fields(event.fields())).ok());
                run(&mut self.statement, params![fields.flatten()])
            }
        }
    }
}
