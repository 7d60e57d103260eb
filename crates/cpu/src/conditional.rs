//! Conditional nodes, which run some of their bodies as a value that kernels set says.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use ocannl_debug_sys::abi::CUgraph;

use super::work::{Effects, Setting, Work};

/// A conditional handle. A graph with one has a single instance, so the value can live here.
pub struct Switch {
    /// The graph that it was made for.
    pub graph: CUgraph,
    /// The value at the start of each launch, if it does not last from one to the next.
    default: Option<u32>,
    value: AtomicU32,
}

impl Switch {
    pub fn new(graph: CUgraph, default: Option<u32>) -> Self {
        let value = AtomicU32::new(0);
        Self {
            graph,
            default,
            value,
        }
    }

    pub fn set(&self, value: u32) {
        self.value.store(value, SeqCst);
    }

    pub fn reset(&self) {
        self.default.into_iter().for_each(|value| self.set(value));
    }
}

/// A `CUgraphConditionalNodeType`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    If,
    While,
    Switch,
}

/// What decides for a node.
#[derive(Clone)]
pub struct Test {
    pub kind: Kind,
    pub switch: Arc<Switch>,
}

/// A node as a launch runs it.
#[derive(Clone)]
pub struct Conditional {
    pub test: Test,
    pub bodies: Vec<Vec<Work>>,
}

impl Conditional {
    pub fn run(&self, setting: &Setting) -> Effects {
        let (Test { kind, switch }, mut effects) = (&self.test, Effects::default());
        let chosen = || match (kind, switch.value.load(SeqCst)) {
            (Kind::Switch, value) => self.bodies.get(value as usize),
            (_, value) => self.bodies.get(usize::from(value == 0)),
        };
        while let Some(body) = chosen() {
            for work in body {
                let Effects { fault, printed } = work.clone().run(setting);
                effects.printed.extend(printed);
                if fault.is_some() {
                    return Effects { fault, ..effects };
                }
            }
            if *kind != Kind::While {
                break;
            }
        }
        effects
    }
}
