//! The memory that `watch` and `who` are about, and the part of it that one write lands in.

use std::ops::Range;
use std::sync::Arc;

use ocannl_debug_ptx::Space;
use parking_lot::Mutex;

use super::expression::enclosed;
use super::{Context, Member, Place, Shape, Type, Value};
use crate::Result;
use crate::protocol::Watched;

/// The types of all that has been watched in this process. A watchpoint outlives its launch, and so holds an index.
static TYPES: Mutex<Vec<Arc<Type>>> = Mutex::new(Vec::new());

impl Context<'_, '_> {
    /// The generic addresses of a value, and the index of its type. A pointer among a thread's own variables stands
    /// for all that it leads to.
    pub fn bytes_of(&self, value: Value) -> Result<(Range<u64>, usize)> {
        let is_stored = matches!(value.place, Place::Memory(at) if matches!(Space::split(at).0, Space::Global | Space::Shared));
        let pointed = match self.strided(&value) {
            Some(array) => Some(array?.whole()),
            None => self.elements_at(&value).filter(|_| !is_stored),
        };
        let value = pointed.unwrap_or(value);
        let Place::Memory(address) = value.place else {
            return Err("it is not in memory; to find where such a variable gets a value, give a breakpoint a condition".into());
        };
        if Space::split(address).0 == Space::Param {
            return Err("it is a parameter, which nothing writes".into());
        }
        self.bits(&value, 1)?;
        let mut types = TYPES.lock();
        types.push(value.ty.clone());
        Ok((
            address..address.saturating_add(value.ty.size.max(1)),
            types.len() - 1,
        ))
    }

    /// The expression and the text of each number in these watched bytes. A struct may be copied in pieces that
    /// are smaller than its members.
    pub fn entries_in(&self, watched: &Watched, bytes: &Range<u64>) -> Vec<(String, String)> {
        let whole = TYPES
            .lock()
            .get(watched.ty)
            .cloned()
            .unwrap_or_else(Type::void);
        let (mut all, mut next) = (Vec::new(), bytes.start);
        while next < bytes.end {
            let (mut path, mut ty, mut start) = (String::new(), whole.clone(), watched.bytes.start);
            while let Some((step, inner, offset)) = part_at(&ty, next - start) {
                (ty, start) = (inner, start + offset);
                path += &step;
            }
            next = start.saturating_add(ty.size).max(next + 1);
            let is_whole = bytes.start <= start && next <= bytes.end;
            let text = self.text(&Value::at(ty, start), Default::default());
            let name = if path.is_empty() {
                watched.expression.clone()
            } else {
                enclosed(&watched.expression) + &path
            };
            let name = if is_whole {
                name
            } else {
                format!("a part of {name}")
            };
            all.push((name, text.unwrap_or_else(|why| format!("<{why}>"))));
        }
        all
    }
}

/// The element or the member that holds the byte at an offset, with its spelling and its own offset.
fn part_at(ty: &Type, offset: u64) -> Option<(String, Arc<Type>, u64)> {
    match &ty.shape {
        Shape::Array { of, .. } => {
            let index = offset.checked_div(of.size)?;
            Some((format!("[{index}]"), of.clone(), index * of.size))
        }
        Shape::Struct(members) => {
            let holds = |it: &&Member| {
                it.bits.is_none()
                    && offset
                        .checked_sub(it.offset)
                        .is_some_and(|at| at < it.ty.size)
            };
            let Member {
                name, offset, ty, ..
            } = members.iter().find(holds)?;
            Some((format!(".{name}"), ty.clone(), *offset))
        }
        _ => None,
    }
}
