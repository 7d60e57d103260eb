//! Vector clocks that cost the same with a thousand streams as with two.
//!
//! A clock holds, for each stream's lane, the last of its steps that comes first. Clocks are trees that
//! share their nodes. Each node is stamped with the step that made it, so whoever comes after that step
//! knows all that is in the node, and need not look inside. A join then costs only what is new.

use std::sync::Arc;

const BRANCHES: usize = 4;

/// Something that a stream does: a piece of work, or a wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// Its stream's place in the clocks. Another stream gets it once all steps on it are done.
    pub lane: u32,
    /// Counts the steps on all lanes, from 1.
    pub number: u64,
}

/// A step, and all that comes before it.
#[derive(Clone, Default)]
pub struct Clock {
    /// The step. It is outside the tree, so that a stream can go on without changing that.
    pub last: Step,
    others: Tree,
}

type Tree = Option<Arc<Node>>;

/// The root is lane 0, and the digits of another lane lead to its node.
#[derive(Clone, Default)]
struct Node {
    number: u64,
    stamp: Step,
    children: [Tree; BRANCHES],
}

/// Which child leads to `lane`, and its lane from there. There is none for the node's own.
fn descend(lane: u32) -> Option<(usize, u32)> {
    let rest = lane.checked_sub(1)?;
    Some((rest as usize % BRANCHES, rest / BRANCHES as u32))
}

impl Clock {
    /// That of a stream which has done nothing.
    pub fn on(lane: u32) -> Self {
        Self {
            last: Step { lane, number: 0 },
            others: None,
        }
    }

    /// Whether `step` is its last, or comes before that.
    #[inline]
    pub fn covers(&self, step: Step) -> bool {
        if step.lane == self.last.lane {
            return step.number <= self.last.number;
        }
        let (mut node, mut lane) = (self.others.as_deref(), step.lane);
        while let Some(((child, rest), parent)) = descend(lane).zip(node) {
            (node, lane) = (parent.children[child].as_deref(), rest);
        }
        step.number <= node.map_or(0, |node| node.number)
    }

    /// Puts it after `other`. If that is news, it takes a step, which `steps` numbers.
    pub fn join(&mut self, other: &Self, steps: &mut u64) {
        if self.covers(other.last) {
            return;
        }
        *steps += 1;
        let stamp = Step {
            number: *steps,
            ..self.last
        };
        let mut others = self.merge(other, [&self.others, &other.others], stamp);
        raise(&mut others, other.last, stamp);
        *self = Self {
            last: stamp,
            others,
        };
    }

    /// The maximum of a part of its tree and the same part of `other`'s.
    fn merge(&self, other: &Self, [own, theirs]: [&Tree; 2], stamp: Step) -> Tree {
        match (own, theirs) {
            (Some(a), Some(b)) if !self.covers(b.stamp) && !other.covers(a.stamp) => {
                let child =
                    |at: usize| self.merge(other, [&a.children[at], &b.children[at]], stamp);
                Some(Arc::new(Node {
                    number: a.number.max(b.number),
                    stamp,
                    children: std::array::from_fn(child),
                }))
            }
            (Some(_), Some(b)) if self.covers(b.stamp) => own.clone(),
            _ => theirs.as_ref().or(own.as_ref()).cloned(),
        }
    }
}

fn raise(tree: &mut Tree, step: Step, stamp: Step) {
    let node = Arc::make_mut(tree.get_or_insert_default());
    node.stamp = stamp;
    match descend(step.lane) {
        Some((child, lane)) => raise(&mut node.children[child], Step { lane, ..step }, stamp),
        None => node.number = node.number.max(step.number),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_plain_vectors_on_random_work_and_waits() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let lanes = random.usize(2..40);
            let start = |lane| (Clock::on(lane as u32), vec![0; lanes]);
            let mut streams: Vec<_> = (0..lanes).map(start).collect();
            let (mut events, mut work, mut steps) = (streams.clone(), Vec::new(), 0);
            for _ in 0..600 {
                let (lane, event) = (random.usize(..lanes), random.usize(..lanes));
                let (clock, plain) = &mut streams[lane];
                match random.u8(..3) {
                    0 => {
                        steps += 1;
                        (clock.last.number, plain[lane]) = (steps, steps);
                        work.push(clock.last);
                    }
                    1 => events[event] = (clock.clone(), plain.clone()),
                    _ => {
                        clock.join(&events[event].0, &mut steps);
                        let pairs = plain.iter_mut().zip(&events[event].1);
                        pairs.for_each(|(own, &other)| *own = other.max(*own));
                    }
                }
                for &step in &work {
                    assert_eq!(
                        clock.covers(step),
                        step.number <= plain[step.lane as usize],
                        "{seed}"
                    );
                }
            }
        }
    }
}
