//! All that must outlive the records: facts about the run, the text that ids stand for, names, and
//! the buffers that were live when the oldest records went.
//!
//! On disk it is a signature and a list of [`Fact`]s. A later fact can cancel an earlier one, so
//! loading a catalog and saving it again keeps its size in step with what is live.

use std::collections::{BTreeMap, BTreeSet};

use ocannl_debug_core::logging::Channel;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::frame::{self, Frame, WORD};
use super::placement::Placement;
use super::record::{FunctionId, Outcome, SiteId, StatusId, ThreadId};
use super::run::{Ending, RunInfo};
use crate::op::{Allocation, BufferId, ContextId, KernelId, Layout, Names, ParameterUse, Subject};

const MAGIC: &[u8; 7] = b"OCCATLG";
/// The version that is written. Version 1 is the same without [`Fact::Placed`].
pub const VERSION: u8 = 2;

/// A driver function.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    /// As `Channel::to_byte` gives them.
    pub channels: u8,
}

/// A place in the program's source.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    /// The function, or the name of a scope.
    pub function: String,
    /// The module or `log` target of a statement.
    pub target: String,
    /// The file as it is shown. It is empty when it is not known.
    pub file: String,
    /// The file as the compiler knew it.
    pub path: String,
    pub line: u32,
    /// The frames of the stack at this site, innermost first, if it was kept.
    pub stack: Vec<SiteId>,
}

/// A result code other than success.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Status {
    pub number: u32,
    pub name: String,
    pub failure: bool,
}

/// A buffer, and where it came from.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Buffer {
    pub allocation: Allocation,
    pub site: Option<SiteId>,
    pub time: u64,
}

/// The records that went to make room.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Dropped {
    pub records: u64,
    /// The time of the newest.
    pub until: u64,
}

/// One frame of the catalog.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Fact {
    Run(RunInfo),
    Device {
        backend: String,
        device: String,
    },
    Ended {
        time: Option<u64>,
        ending: Ending,
    },
    Function(FunctionId, Function),
    Site(SiteId, Site),
    Status(StatusId, Status),
    Name(Subject, String),
    /// The outcome of a call whose record was out of reach when it returned.
    Returned(ThreadId, u64, Outcome),
    /// The journal has records of when work ran.
    Timed,
    /// The journal's file has grown to this length.
    Length(u64),
    /// More records went.
    Dropped(Dropped),
    /// A buffer whose allocation is not among the records.
    Inherited(Buffer),
    /// The record of this one's end went.
    Gone(Subject),
    /// So did that of this context, which took its buffers along.
    ContextGone(ContextId),
    /// The disk had no room, so records may be missing.
    Starved,
    /// The program declared a buffer's type and shape.
    Layout(BufferId, Layout),
    /// What a kernel's code does with each parameter.
    Uses(KernelId, Vec<ParameterUse>),
    /// Where the process stands in its job.
    Placed(Placement),
}

/// The sum of the facts.
#[derive(Debug, Default)]
pub struct Catalog {
    pub run: RunInfo,
    pub placement: Option<Placement>,
    pub backend: String,
    pub devices: Vec<String>,
    pub ending: Option<Ending>,
    pub ended: Option<u64>,
    pub functions: FxHashMap<FunctionId, Function>,
    pub sites: FxHashMap<SiteId, Site>,
    pub statuses: FxHashMap<StatusId, Status>,
    pub names: FxHashMap<Subject, String>,
    pub layouts: FxHashMap<BufferId, Layout>,
    pub uses: FxHashMap<KernelId, Vec<ParameterUse>>,
    pub returns: FxHashMap<(ThreadId, u64), Outcome>,
    pub timed: bool,
    pub length: u64,
    pub dropped: Dropped,
    pub inherited: BTreeMap<BufferId, Buffer>,
    /// Buffers whose free was dropped before their allocation, which another thread recorded.
    pub freed: BTreeSet<BufferId>,
    pub starved: bool,
}

impl Catalog {
    /// The version in the signature that `bytes` start with.
    pub fn version(bytes: &[u8]) -> Option<u8> {
        bytes.strip_prefix(MAGIC)?.first().copied()
    }

    /// Whether this build reads a catalog of that version.
    pub fn is_known(version: u8) -> bool {
        (1..=VERSION).contains(&version)
    }

    /// Reads what it can, and says whether that was everything.
    pub fn load(bytes: &[u8]) -> (Self, bool) {
        let mut catalog = Self::default();
        let mut whole = Self::version(bytes).is_some_and(Self::is_known);
        let mut end = WORD;
        while let Some((offset, frame)) = Frame::find(bytes, end) {
            whole &= offset == end && frame.decode().map(|fact| catalog.apply(fact)).is_some();
            end = offset + frame.size;
        }
        (catalog, whole && end == bytes.len())
    }

    /// The fewest facts that give this catalog, as a file.
    pub fn save(self) -> Vec<u8> {
        let mut facts = vec![
            Fact::Run(self.run),
            Fact::Length(self.length),
            Fact::Dropped(self.dropped),
        ];
        facts.extend(self.placement.map(Fact::Placed));
        facts.extend(self.devices.into_iter().map(|device| Fact::Device {
            backend: self.backend.clone(),
            device,
        }));
        facts.extend(self.ending.map(|ending| Fact::Ended {
            time: self.ended,
            ending,
        }));
        facts.extend(self.timed.then_some(Fact::Timed));
        facts.extend(self.starved.then_some(Fact::Starved));
        facts.extend(
            self.functions
                .into_iter()
                .map(|(id, it)| Fact::Function(id, it)),
        );
        facts.extend(self.sites.into_iter().map(|(id, it)| Fact::Site(id, it)));
        facts.extend(
            self.statuses
                .into_iter()
                .map(|(id, it)| Fact::Status(id, it)),
        );
        facts.extend(
            self.freed
                .into_iter()
                .map(|id| Fact::Gone(Subject::Buffer(id))),
        );
        facts.extend(self.inherited.into_values().map(Fact::Inherited));
        facts.extend(
            self.names
                .into_iter()
                .map(|(subject, name)| Fact::Name(subject, name)),
        );
        facts.extend(
            self.returns
                .into_iter()
                .map(|((thread, time), it)| Fact::Returned(thread, time, it)),
        );
        let (layouts, uses) = (self.layouts.into_iter(), self.uses.into_iter());
        facts.extend(layouts.map(|(id, it)| Fact::Layout(id, it)));
        facts.extend(uses.map(|(id, it)| Fact::Uses(id, it)));

        let mut bytes = [MAGIC.as_slice(), &[VERSION]].concat();
        facts
            .iter()
            .for_each(|fact| frame::append(&mut bytes, fact));
        bytes
    }

    /// Takes in one more fact.
    pub fn apply(&mut self, fact: Fact) {
        match fact {
            Fact::Run(run) => self.run = run,
            Fact::Placed(placement) => self.placement = Some(placement),
            Fact::Device { backend, device } => {
                self.backend = backend;
                self.devices.push(device);
            }
            Fact::Ended { time, ending } => (self.ended, self.ending) = (time, Some(ending)),
            Fact::Function(id, function) => _ = self.functions.insert(id, function),
            Fact::Site(id, site) => _ = self.sites.insert(id, site),
            Fact::Status(id, status) => _ = self.statuses.insert(id, status),
            Fact::Name(subject, name) => _ = self.names.insert(subject, name),
            Fact::Returned(thread, time, outcome) => {
                _ = self.returns.insert((thread, time), outcome)
            }
            Fact::Layout(buffer, layout) => _ = self.layouts.insert(buffer, layout),
            Fact::Uses(kernel, uses) => _ = self.uses.insert(kernel, uses),
            Fact::Timed => self.timed = true,
            Fact::Starved => self.starved = true,
            Fact::Length(length) => self.length = self.length.max(length),
            Fact::Dropped(more) => {
                self.dropped.records = self.dropped.records.saturating_add(more.records);
                self.dropped.until = self.dropped.until.max(more.until);
            }
            Fact::Inherited(buffer) => {
                if !self.freed.remove(&buffer.allocation.buffer) {
                    self.inherited.insert(buffer.allocation.buffer, buffer);
                }
            }
            Fact::Gone(subject) => {
                self.names.remove(&subject);
                match subject {
                    Subject::Buffer(id) => _ = self.layouts.remove(&id),
                    Subject::Kernel(id) => _ = self.uses.remove(&id),
                    _ => {}
                }
                if let Subject::Buffer(id) = subject
                    && self.inherited.remove(&id).is_none()
                {
                    self.freed.insert(id);
                }
            }
            Fact::ContextGone(context) => {
                for (id, _) in self
                    .inherited
                    .extract_if(.., |_, it| it.allocation.context == context)
                {
                    self.names.remove(&Subject::Buffer(id));
                    self.layouts.remove(&id);
                }
            }
        }
    }

    /// The name and channels that `id` stands for. Damage can leave it without any.
    pub fn function(&self, id: FunctionId) -> (&str, Channel) {
        match self.functions.get(&id) {
            Some(function) => (&function.name, Channel::from_byte(function.channels)),
            None => ("?", Channel::NONE),
        }
    }

    /// The site that `id` stands for.
    pub fn site(&self, id: Option<SiteId>) -> Option<&Site> {
        self.sites.get(&id?)
    }

    /// The frames of the stack kept at `site`, innermost first.
    pub fn stack<'a>(&'a self, site: &'a Site) -> impl Iterator<Item = &'a Site> {
        site.stack.iter().filter_map(|frame| self.sites.get(frame))
    }
}

impl Names for Catalog {
    fn name(&self, subject: Subject) -> Option<&str> {
        self.names.get(&subject).map(String::as_str)
    }
}
