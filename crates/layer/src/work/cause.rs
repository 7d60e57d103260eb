//! A driver call, kept for the work that it leads to. That may run much later and on another
//! thread: in a graph, or behind a host function.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::ThreadId;

use ocannl_debug_core::config::Settings;
use ocannl_debug_core::glob::KernelName;
use ocannl_debug_core::logging::Scopes;
use ocannl_debug_sys::host::Stack;
use ocannl_debug_trace::op::{ContextId, Launch, Op};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{LaunchCounter, StreamPosition, graphs};
use crate::driver::model::Kernel;
use crate::driver::{Call, model};
use crate::settings;

/// What outlives a [`Call`].
pub struct Cause {
    /// The function that the program called.
    pub name: &'static str,
    /// What it does.
    pub op: Op,
    /// Where it came from.
    pub stack: &'static Stack,
    /// The thread that made it.
    pub thread: ThreadId,
    /// The scopes that this thread was in.
    pub scopes: Scopes,
    /// For a framework's own thread, which is in none, those that the program was in meanwhile.
    pub other_scopes: Scopes,
    /// The context of `op`'s stream.
    pub context: ContextId,
    /// The kernel that it launches or adds to a graph, or the library's function.
    pub kernel: Option<Arc<Kernel>>,
    /// That kernel's parameters.
    pub params: SmallVec<[u8; 64]>,
    /// Where its work stands among that of all streams, unless it only goes into a graph.
    pub position: Option<StreamPosition>,
    numbers: Numbers,
    /// Whether the checks have followed it in a shadow run.
    pub is_shadowed: AtomicBool,
}

/// The numbers of the launches that a call makes.
enum Numbers {
    None,
    Launch(u64),
    Graph(Box<GraphNumbers>),
}

struct GraphNumbers {
    /// The calls that made its kernel nodes, each with the number of this launch of it.
    nodes: Vec<(Arc<Cause>, u64)>,
    /// Those that no execution on the CPU has had yet, by the kernel's name.
    unclaimed: Mutex<Option<FxHashMap<Box<str>, VecDeque<u64>>>>,
}

/// One launch of a kernel that a call makes.
#[derive(Clone, Copy)]
pub struct NumberedLaunch<'a> {
    /// The call that gave its arguments: the launch itself, or what made a graph's node.
    pub described: &'a Cause,
    /// The kernel.
    pub kernel: &'a Arc<Kernel>,
    /// Which of the kernel's launches it is, from 1.
    pub number: u64,
}

thread_local! {
    /// It is empty between calls, and has no destructor, as the program's own may still submit work.
    static CURRENT: ManuallyDrop<RefCell<Option<Arc<Cause>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
    static THREAD: ThreadId = std::thread::current().id();
}

impl Cause {
    /// The record of a call. Of one that gives the device work, every observer gets the same.
    pub fn of(call: &Call<'_>) -> Arc<Self> {
        Self::current().unwrap_or_else(|| Self::new(call).into())
    }

    pub(super) fn new(call: &Call<'_>) -> Self {
        let (launch, scopes) = (call.launch(), Scopes::current());
        let others = scopes.is_empty().then(Scopes::latest);
        let others = others.filter(|it| !it.is_empty() && call.stack.has_site_in_library());
        Self {
            scopes,
            other_scopes: others.unwrap_or_default(),
            name: call.name,
            op: call.op.clone(),
            stack: call.stack,
            thread: THREAD.with(|&id| id),
            context: call.context,
            kernel: call.kernel().cloned(),
            params: launch
                .map(|launch| SmallVec::from_slice(&launch.params))
                .unwrap_or_default(),
            position: None,
            numbers: Numbers::None,
            is_shadowed: false.into(),
        }
    }

    /// Counts the launches that it is about to make.
    pub(super) fn number_launches(&mut self) {
        self.numbers = match (&self.op, &self.kernel) {
            (Op::Launch(_) | Op::Library(_), Some(kernel)) => Numbers::Launch(kernel.next_launch()),
            (&Op::LaunchGraph { graph, .. }, _) => {
                let nodes = graphs().as_built(graph);
                let number =
                    |node: &Arc<Self>| Some((node.clone(), node.kernel.as_ref()?.next_launch()));
                let nodes = nodes.iter().filter_map(number).collect();
                Numbers::Graph(Box::new(GraphNumbers {
                    nodes,
                    unclaimed: Mutex::default(),
                }))
            }
            _ => Numbers::None,
        };
    }

    /// The launches that it makes: one, or those that were seen to go into its graph.
    pub fn launches(&self) -> impl Iterator<Item = NumberedLaunch<'_>> {
        let (own, nodes) = match &self.numbers {
            Numbers::None => (None, &[][..]),
            &Numbers::Launch(number) => (Some((self, number)), &[][..]),
            Numbers::Graph(graph) => (None, &graph.nodes[..]),
        };
        let nodes = nodes.iter().map(|(node, number)| (&**node, *number));
        own.into_iter()
            .chain(nodes)
            .filter_map(|(described, number)| {
                Some(NumberedLaunch {
                    described,
                    kernel: described.kernel.as_ref()?,
                    number,
                })
            })
    }

    /// What applies to each launch that it makes, with the launch's number. For a launch that only
    /// goes into a graph there is no number, and for other work there is the top level.
    pub fn settings(&self) -> impl Iterator<Item = (Arc<Settings>, Option<u64>)> {
        let mut launches = self.launches().peekable();
        let own = launches
            .peek()
            .is_none()
            .then(|| (settings::of(self.kernel.as_deref()), None));
        launches
            .map(|it| (settings::of(Some(it.kernel)), Some(it.number)))
            .chain(own)
    }

    /// The number of the launch that the CPU is about to run for this call. Ask once for each. Only
    /// the CPU knows what an edited graph really holds, so a launch that was not foreseen counts now.
    pub fn claim_number(&self, symbol: &str) -> u64 {
        if let Numbers::Launch(number) = self.numbers {
            return number;
        }
        let name = &*ocannl_debug_sys::host::demangle(symbol);
        let by_name = || {
            let mut numbers = FxHashMap::<_, VecDeque<_>>::default();
            for launch in self.launches() {
                numbers
                    .entry(launch.kernel.name.clone())
                    .or_default()
                    .push_back(launch.number);
            }
            numbers
        };
        let foreseen = || {
            let Numbers::Graph(graph) = &self.numbers else {
                return None;
            };
            graph
                .unclaimed
                .lock()
                .get_or_insert_with(by_name)
                .get_mut(name)?
                .pop_front()
        };
        foreseen().unwrap_or_else(|| LaunchCounter::of(KernelName { name, symbol }).next())
    }

    /// Makes it this thread's [`Self::current`] for the length of `call`.
    pub(super) fn while_current<T>(self: &Arc<Self>, call: impl FnOnce() -> T) -> T {
        let set = |cause| CURRENT.with(|current| current.replace(cause));
        set(Some(self.clone()));
        let result = call();
        set(None);
        result
    }

    /// The call that this thread is in, if it gives the device work.
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.with(|current| current.borrow().clone())
    }

    /// What it does, or what the node that it adds to a graph will do.
    pub fn work(&self) -> &Op {
        match &self.op {
            Op::AddNode { node, .. } => node,
            op => op,
        }
    }

    /// Its work as text, which starts with the kernel or with the library's function.
    pub fn describe(&self) -> String {
        let text = self.op.text(&*model()).to_string();
        match self.op {
            Op::Library(_) => format!("{} {text}", self.name),
            _ => text,
        }
    }

    /// The launch that it makes or adds to a graph.
    pub fn launch(&self) -> Option<&Launch> {
        match self.work() {
            Op::Launch(launch) => Some(launch),
            _ => None,
        }
    }

    /// The address at this offset among the kernel's parameters.
    pub fn pointer_at(&self, offset: u32) -> Option<u64> {
        let bytes = self.params.get(offset as usize..)?.first_chunk()?;
        Some(u64::from_le_bytes(*bytes))
    }
}
