//! A record in its context: its thread, its place in the tree, and the text that its ids stand for.

use std::sync::LazyLock;

use ocannl_debug_core::logging::{Channel, Level};
use rustc_hash::FxHashMap;

use crate::op::{Names, Op, StreamId, Subject};
use crate::store::catalog::{Catalog, Site, Status};
use crate::store::record::{Body, Outcome, Record, SiteId, ThreadId, Work};

/// A record, as formats and queries see it.
pub struct Event<'a> {
    /// What its ids refer to.
    pub catalog: &'a Catalog,
    /// Calls, scopes and messages count from 1. The end of a scope has the number of the scope, if
    /// that is in the trace. All else has 0.
    pub id: u64,
    /// The number of the scope around it.
    pub parent: Option<u64>,
    /// How many of the scopes around it are in the trace.
    pub nesting: usize,
    /// The thread that recorded it.
    pub thread: ThreadId,
    /// Nanoseconds since the run began.
    pub time: u64,
    /// How long a call took, or the scope that ends here.
    pub duration: Option<u64>,
    /// A call's result, unless that is success or yet to come.
    pub status: Option<&'a Status>,
    /// What happened.
    pub body: Body<'a>,
    /// Its offset in the journal.
    pub address: u64,
    /// Meaningless, but for a call.
    op: &'a Op,
}

/// What identifies a record from one pass over a trace to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mark {
    /// As [`Event::id`].
    pub id: u64,
    /// As [`Event::time`].
    pub time: u64,
}

/// The kinds of record that users see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A driver call.
    Call,
    /// A scope.
    Scope,
    /// A message.
    Message,
}

/// Numbers records, and follows the scopes that are open on each thread.
#[derive(Default)]
pub struct Tree {
    count: u64,
    open: FxHashMap<ThreadId, Vec<OpenScope>>,
}

struct OpenScope {
    id: u64,
    depth: u16,
    time: u64,
}

static UNKNOWN_STATUS: LazyLock<Status> = LazyLock::new(|| Status {
    number: u32::MAX,
    name: "unknown error".into(),
    failure: true,
});

impl Tree {
    /// Puts the next record in its place.
    #[inline(always)]
    pub fn place<'a>(
        &mut self,
        catalog: &'a Catalog,
        thread: ThreadId,
        record: Record<'a>,
        op: &'a Op,
        outcome: Option<Outcome>,
    ) -> Event<'a> {
        let Record { time, body } = record;
        let mut event = Event {
            catalog,
            id: 0,
            parent: None,
            nesting: 0,
            thread,
            time,
            duration: None,
            status: None,
            body,
            address: 0,
            op,
        };
        let Some(depth) = event.body.head().map(|head| head.depth) else {
            return event;
        };
        // Going by depth keeps the tree right when the start or the end of a scope is missing.
        let open = self.open.entry(thread).or_default();
        let mut closed = None;
        while let Some(scope) = open.pop_if(|scope| scope.depth >= depth) {
            closed = Some(scope);
        }
        (event.parent, event.nesting) = (open.last().map(|scope| scope.id), open.len());
        if event.body.counts() {
            self.count += 1;
            event.id = self.count;
        }
        match event.body {
            Body::Enter(_) => open.push(OpenScope {
                id: event.id,
                depth,
                time,
            }),
            Body::Leave { .. } => {
                if let Some(scope) = closed.filter(|scope| scope.depth == depth) {
                    (event.id, event.duration) = (scope.id, Some(time.saturating_sub(scope.time)));
                }
            }
            Body::Call { .. } => {
                if let Some(outcome) =
                    outcome.or_else(|| catalog.returns.get(&(thread, time)).copied())
                {
                    event.duration = Some(outcome.duration);
                    event.status = outcome
                        .status
                        .map(|id| catalog.statuses.get(&id).unwrap_or(&UNKNOWN_STATUS));
                }
            }
            _ => {}
        }
        event
    }
}

impl<'a> Event<'a> {
    /// What users see it as. The end of a scope, and bookkeeping, are nothing by themselves.
    pub fn kind(&self) -> Option<Kind> {
        match self.body {
            Body::Call { .. } => Some(Kind::Call),
            Body::Enter(_) => Some(Kind::Scope),
            Body::Message { .. } => Some(Kind::Message),
            _ => None,
        }
    }

    /// What finds it again in a later pass.
    pub fn mark(&self) -> Mark {
        Mark {
            id: self.id,
            time: self.time,
        }
    }

    /// Whether it has a line in the tree.
    pub fn has_line(&self) -> bool {
        self.body.head().is_some()
    }

    /// The driver function, the scope's name, or the target of a message.
    pub fn name(&self) -> &'a str {
        match self.body {
            Body::Call { function, .. } => self.catalog.function(function).0,
            Body::Message { .. } => self.site().map_or("?", |site| &site.target),
            _ => self.site().map_or("?", |site| &site.function),
        }
    }

    /// Its channels.
    pub fn channels(&self) -> Channel {
        match self.body {
            Body::Call { function, .. } => self.catalog.function(function).1,
            _ => self
                .body
                .statement()
                .map_or(Channel::NONE, |it| Channel::from_byte(it.channels)),
        }
    }

    /// Its level.
    pub fn level(&self) -> Level {
        self.body
            .head()
            .map_or(Level::MAX, |head| Level::from_i8(head.level))
    }

    /// The number of scopes that were open around it.
    pub fn depth(&self) -> u16 {
        self.body.head().map_or(0, |head| head.depth)
    }

    /// The id of its call site.
    pub fn site_id(&self) -> Option<SiteId> {
        self.body.head()?.site
    }

    /// Its call site.
    pub fn site(&self) -> Option<&'a Site> {
        self.catalog.site(self.site_id())
    }

    /// What a call does.
    #[inline]
    pub fn op(&self) -> Option<&'a Op> {
        matches!(self.body, Body::Call { .. }).then_some(self.op)
    }

    /// What a call did, if it returned success.
    pub fn done(&self) -> Option<&Op> {
        self.op()
            .filter(|_| self.duration.is_some() && self.status.is_none())
    }

    /// Whether it is a call that had not returned.
    pub fn is_in_flight(&self) -> bool {
        self.op().is_some() && self.duration.is_none()
    }

    /// Whether it is a call that went wrong.
    pub fn is_failure(&self) -> bool {
        self.status.is_some_and(|status| status.failure)
    }

    /// Whether it is a message of ocannl-debug's own, such as a finding or the summary.
    pub fn is_our_report(&self) -> bool {
        matches!(self.body, Body::Message { .. }) && self.name() == "ocannl_debug"
    }

    /// Whether it is a failure that a sound program has too: a library asks for a function or, as
    /// NVRTC does, for a private table, or it frees after the driver has shut down.
    pub fn is_probe(&self) -> bool {
        self.status.is_some_and(|status| {
            let asks =
                ["cuGetProcAddress", "cuGetExportTable"].map(|it| self.name().starts_with(it));
            status.failure && (asks.contains(&true) || status.name == "CUDA_ERROR_DEINITIALIZED")
        })
    }

    /// The name of the kernel that a call is about.
    pub fn kernel(&self) -> Option<&'a str> {
        self.catalog.name(Subject::Kernel(self.op()?.kernel()?))
    }

    /// The stream that a call is about, if it is one that we know.
    pub fn stream(&self) -> Option<StreamId> {
        self.op()?
            .stream()
            .filter(|&stream| stream != StreamId::UNKNOWN)
    }

    /// The bytes that a call allocates, frees, copies or fills.
    pub fn bytes(&self) -> Option<u64> {
        match *self.op()? {
            Op::Alloc(allocation) => Some(allocation.bytes),
            Op::Free { bytes, .. } => Some(bytes),
            Op::Copy(copy) => Some(copy.bytes),
            Op::Fill(fill) => Some(fill.bytes),
            _ => None,
        }
    }

    /// The work that a call submits.
    pub fn work(&self) -> Option<Work> {
        Work::of(self.op()?, self.thread, self.time)
    }

    /// A message's key-values.
    pub fn fields(&self) -> &[(&'a str, &'a str)] {
        match &self.body {
            Body::Message { fields, .. } => fields,
            _ => &[],
        }
    }

    /// Appends a call's arguments, a scope's arguments or result, or a message.
    pub fn write_text(&self, out: &mut String) {
        match &self.body {
            Body::Call { .. } => self.op.write_text(self.catalog, out),
            body => out.push_str(body.statement().map_or("", |it| it.text)),
        }
    }

    /// Appends all that it says, unescaped: the name and the text, or a message and its key-values.
    pub fn write_content(&self, out: &mut String) {
        if let Body::Message { statement, fields } = &self.body {
            out.push_str(statement.text.trim_end_matches(['\r', '\n']));
            return fields
                .iter()
                .for_each(|&(key, value)| out.extend([" ", key, "=", value]));
        }
        out.push_str(self.name());
        let end_of_name = out.len();
        out.push_str(if matches!(self.body, Body::Leave { .. }) {
            " = "
        } else {
            " "
        });
        let start = out.len();
        self.write_text(out);
        if out.len() == start {
            out.truncate(end_of_name);
        }
    }

    /// The same as a new string.
    pub fn content(&self) -> String {
        let mut content = String::new();
        self.write_content(&mut content);
        content
    }
}
