//! Fills `entries` and `templates`. SQLite's time goes by the number of values in a row, so what
//! repeats from record to record is stored once.

use rusqlite::{Connection, Statement};
use rustc_hash::FxHashMap;

use super::batch::{self, Batch, row};
use super::int;
use crate::format::fields::Fields;
use crate::op::{Direction, KernelId, Op, StreamId};
use crate::read::direction_name;
use crate::{Body, Event, FunctionId, Kind, SiteId, ThreadId};

/// Past this many templates, those so far are forgotten, so that memory stays bounded.
const REMEMBERED: usize = 1 << 16;

const ENTRIES: &str = "entries (parent, template, time_ns, duration_ns, result, failed, text, fields, bytes, source, destination)";
/// Where that list has `duration_ns`.
const ENDING: usize = 3;

/// All that a row of `templates` depends on.
#[derive(PartialEq, Eq, Hash)]
struct Template {
    kind: Kind,
    thread: ThreadId,
    depth: u16,
    level: i8,
    channels: u8,
    site: Option<SiteId>,
    function: Option<FunctionId>,
    stream: Option<StreamId>,
    direction: Option<Direction>,
    /// The kernel, then the grid, the block and the shared bytes.
    launch: Option<(KernelId, [u32; 7])>,
}

pub struct Records<'db> {
    /// SQLite numbers these from 1, as events are.
    entries: Batch<'db, 11>,
    templates: Batch<'db, 19>,
    known: FxHashMap<Template, u64>,
    leave: Statement<'db>,
    text: String,
}

impl<'db> Records<'db> {
    pub fn new(db: &'db Connection) -> rusqlite::Result<Self> {
        Ok(Self {
            entries: Batch::new(db, ENTRIES),
            templates: Batch::new(db, "templates"),
            known: FxHashMap::default(),
            leave: db.prepare(
                "UPDATE entries SET duration_ns = ?, result = ?, failed = ? WHERE id = ?",
            )?,
            text: String::new(),
        })
    }

    pub fn insert(&mut self, event: &Event<'_>) -> rusqlite::Result<()> {
        if let Body::Leave {
            statement,
            panicked,
        } = event.body
        {
            return self.end_scope(event, statement.text, panicked);
        }
        let Some(kind) = event.kind() else {
            return Ok(());
        };
        let template = self.template(kind, event)?;
        self.text.clear();
        event.write_text(&mut self.text);
        let fields = Some(event.fields())
            .filter(|it| !it.is_empty())
            .and_then(|it| serde_json::to_string(&Fields(it)).ok());
        let (source, destination) = match event.op() {
            Some(Op::Copy(copy)) => (copy.from.buffer(), copy.to.buffer()),
            _ => (None, None),
        };
        self.entries.push(row![
            event.parent,
            template,
            event.time,
            event.duration,
            event.status.map(|status| status.name.as_str()),
            event.is_failure(),
            self.text.as_str(),
            fields.as_deref(),
            event.bytes(),
            source.map(|id| id.0),
            destination.map(|id| id.0),
        ])
    }

    pub fn flush(&mut self) -> rusqlite::Result<()> {
        self.entries.flush()?;
        self.templates.flush()
    }

    fn end_scope(
        &mut self,
        event: &Event<'_>,
        result: &str,
        panicked: bool,
    ) -> rusqlite::Result<()> {
        let result = Some(result).filter(|it| !it.is_empty());
        // Most scopes are short, and their rows are still waiting.
        if !self
            .entries
            .amend(event.id, ENDING, row![event.duration, result, panicked])
        {
            self.leave
                .execute((event.duration.map(int), result, panicked, int(event.id)))?;
        }
        Ok(())
    }

    /// The id of the template of `event`.
    fn template(&mut self, kind: Kind, event: &Event<'_>) -> rusqlite::Result<u64> {
        let template = Template::of(kind, event);
        if let Some(&id) = self.known.get(&template) {
            return Ok(id);
        }
        let id = self.templates.count() + 1;
        let shape = |index: usize| template.launch.map(|(_, shape)| shape[index]);
        self.templates.push(row![
            id,
            match kind {
                Kind::Call => "call",
                Kind::Scope => "scope",
                Kind::Message => "message",
            },
            template.thread.get(),
            template.depth,
            template.level,
            event.channels().bits(),
            event.name(),
            template.site.map(SiteId::get),
            template.stream.map(|it| it.device),
            template.stream.map(|it| it.index),
            template.direction.map(direction_name),
            template.launch.and_then(|_| event.kernel()),
            shape(0),
            shape(1),
            shape(2),
            shape(3),
            shape(4),
            shape(5),
            shape(6),
        ])?;
        if self.known.len() == REMEMBERED {
            self.known.clear();
        }
        self.known.insert(template, id);
        Ok(id)
    }
}

impl Template {
    fn of(kind: Kind, event: &Event<'_>) -> Self {
        let (direction, launch) = match event.op() {
            Some(Op::Copy(copy)) => (Some(copy.direction), None),
            Some(Op::Launch(it)) => {
                let ([gx, gy, gz], [bx, by, bz]) = (it.grid, it.block);
                (None, Some((it.kernel, [gx, gy, gz, bx, by, bz, it.shared])))
            }
            _ => (None, None),
        };
        Self {
            kind,
            thread: event.thread,
            depth: event.depth(),
            level: event.level().to_i8(),
            channels: event.body.statement().map_or(0, |it| it.channels),
            site: event.site_id(),
            function: match event.body {
                Body::Call { function, .. } => Some(function),
                _ => None,
            },
            stream: event.stream(),
            direction,
            launch,
        }
    }
}
