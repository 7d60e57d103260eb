//! A thread's frames as its author knows them: real calls and inlined ones alike.

use ocannl_debug_ptx::Thread;

use super::session::Session;
use crate::code::Spot;
use crate::protocol::{At, Frame, Instruction};
use crate::values::Context;

/// One frame of a thread.
#[derive(Clone, Copy)]
pub struct Level<'a> {
    pub spot: &'a Spot,
    /// How many real calls lie within its own.
    inner_calls: usize,
}

impl PartialEq for Level<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.spot == other.spot
    }
}

impl<'p, 'a> Session<'p, 'a> {
    /// Outermost first. A thread that is not alive has none.
    pub fn levels(&self, thread: Thread) -> Vec<Level<'a>> {
        let calls = self.stepper.calls(thread).into_iter().enumerate().rev();
        let levels = calls.flat_map(|(inner_calls, call)| {
            (self.code.ops[call.op].spots.iter()).map(move |spot| Level { spot, inner_calls })
        });
        levels.collect()
    }

    /// The thread that stands for a warp of the chosen block: the chosen lane, if that is alive there.
    pub fn thread_at(&self, at: At) -> Thread {
        let Some(warp) = at.warp.filter(|&it| it != self.focus.number / 32) else {
            return self.focus;
        };
        let lanes = self.stepper.lanes_of(self.focus.block);
        let live =
            (lanes.iter().filter(|it| it.0.warp == warp)).fold(0, |all, it| all | it.0.lanes);
        let lane = match live >> self.focus.lane() & 1 {
            0 => live.trailing_zeros() % 32,
            _ => self.focus.number % 32,
        };
        Thread {
            block: self.focus.block,
            number: warp.saturating_mul(32) | lane,
        }
    }

    /// The frames that are shown, up to the one that is meant.
    pub fn levels_at(&self, at: At) -> Vec<Level<'a>> {
        let thread = self.thread_at(at);
        let mut levels = self.levels(thread);
        levels.truncate(if thread == self.focus {
            self.depth
        } else {
            usize::MAX
        });
        levels.truncate(levels.len().saturating_sub(at.frame).max(1));
        levels
    }

    /// The frame of a thread that has this many frames outside it, counting its own.
    pub fn context(&self, thread: Thread, depth: usize) -> Context<'p, '_> {
        let (mut calls, levels) = (self.stepper.calls(thread), self.levels(thread));
        let level = levels[..depth.min(levels.len())].last();
        calls.truncate(level.map_or(usize::MAX, |it| it.inner_calls + 1));
        Context {
            run: self.run,
            code: self.code,
            stepper: self.stepper,
            thread,
            calls,
            inlining: level.map_or(0, |it| it.spot.inlining),
            arguments: if depth <= 1 { &self.arguments } else { &[] },
        }
    }

    pub fn context_at(&self, at: At) -> Context<'p, '_> {
        self.context(self.thread_at(at), self.levels_at(at).len())
    }

    pub fn instruction(&self, op: usize) -> Instruction {
        let listing = &self.code.listing;
        let starts = &self.code.instructions;
        let number = starts.partition_point(|&it| it <= op).saturating_sub(1);
        let is_head = self.code.ops[op].is_prologue && !self.code.ops[op].starts_instruction;
        let number = match starts.get(number + 1) {
            Some(_)
                if is_head
                    && listing.ops()[starts[number]].instruction
                        != listing.ops()[op].instruction =>
            {
                number + 1
            }
            _ => number,
        };
        let id = listing.ops()[starts[number]].instruction;
        Instruction {
            number: number as i64,
            ptx_line: listing.location(id).ptx_line,
            text: Vec::from_iter(listing.text(id).split_whitespace()).join(" "),
        }
    }

    /// Innermost first.
    pub fn shown_frames(&self, at: At) -> Vec<Frame> {
        let calls = self.stepper.calls(self.thread_at(at));
        let frame = |(index, level): (usize, &Level<'_>)| {
            let &Spot {
                file,
                line,
                inlining,
                ..
            } = level.spot;
            let line = self.sources.number(file, line);
            let text = line
                .checked_sub(1)
                .and_then(|it| self.sources.lines(file).get(it as usize));
            // Within a function of CUDA's own, the innermost frame still shows what runs next.
            let call = if index == 0 { 0 } else { level.inner_calls };
            Frame {
                function: level.spot.function.to_string(),
                is_inlined: inlining > 0,
                file: self.sources.name(file),
                path: self.sources.path(file),
                line,
                text: text.cloned(),
                instruction: self.instruction(calls[call].op),
            }
        };
        self.levels_at(at)
            .iter()
            .rev()
            .enumerate()
            .map(frame)
            .collect()
    }
}
