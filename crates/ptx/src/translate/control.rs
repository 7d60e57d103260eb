//! Labels, branches, and the other instructions that decide where a thread goes.

use super::Translator;
use super::scopes::Binding;
use crate::ir::{Action, Reg, Target};
use crate::limits;
use crate::math::{Comparison, Operation};
use crate::parse::{Kind, Result, Token, invalid};
use crate::types::Type;

impl<'a> Translator<'a> {
    pub(super) fn control(&mut self, opcode: &str) -> Result<()> {
        match opcode {
            "activemask" => {
                let ty = self.modifiers.ty(&[Type::B32])?;
                let dst = self.destination(ty)?;
                self.emit(Action::ActiveMask, &[dst], &[]);
            }
            "nanosleep" => {
                let ty = self.modifiers.ty(&[Type::U32])?;
                self.source(ty)?;
                self.emit(Action::Sleep, &[], &[]);
            }
            "ret" => {
                self.modifiers.take("uni");
                self.leave();
            }
            "exit" => self.emit(Action::Exit, &[], &[]),
            _ => self.emit(Action::Trap, &[], &[]),
        }
        Ok(())
    }

    /// What follows `name:`.
    pub(super) fn labelled(&mut self, name: Token<'a>) -> Result<()> {
        if self.cursor.eat_dotted("branchtargets") {
            let mut targets = Vec::new();
            self.operands_read = 0;
            while !self.cursor.eat(b';') {
                self.next_operand()?;
                let label = self.cursor.expect_kind(Kind::Name, "a label")?;
                let range = self.cursor.range("a number of labels", limits::NUMBERED)?;
                self.body.summary.registers += range.unwrap_or(0) as usize;
                if self.body.labels > limits::OPERATIONS {
                    return invalid(
                        label.at,
                        format!(
                            "there are more labels than the limit of {}",
                            limits::OPERATIONS
                        ),
                    );
                }
                for number in 0..range.unwrap_or(1) {
                    let placeholder = self.label();
                    self.scopes
                        .use_label(label, range.map(|_| number), placeholder);
                    targets.push(placeholder);
                }
            }
            self.target_lists.push(targets);
            return self.scopes.declare(
                name.text,
                None,
                Binding::Targets(self.target_lists.len() - 1),
                name.at,
            );
        }
        if self.cursor.eat_dotted("callprototype") || self.cursor.eat_dotted("calltargets") {
            self.cursor.skip_statement();
            return Ok(());
        }
        let label = self.label();
        self.emit(Action::Label(label), &[], &[]);
        self.scopes.define_label(name, label)
    }

    pub(super) fn label_operand(&mut self) -> Result<Target> {
        self.next_operand()?;
        let name = self.cursor.expect_kind(Kind::Name, "a label")?;
        let placeholder = self.label();
        self.scopes.use_label(name, None, placeholder);
        Ok(placeholder)
    }

    pub(super) fn indexed_branch(&mut self) -> Result<()> {
        self.modifiers.require("idx")?;
        self.modifiers.take("uni");
        let index = self.source(Type::U32)?;
        self.next_operand()?;
        let name = self.cursor.expect_kind(Kind::Name, "a list of targets")?;
        let Some(Binding::Targets(list)) = self.scopes.find(name.text) else {
            return invalid(
                name.at,
                format!("`{}` is not a `.branchtargets` list", name.text),
            );
        };
        for (case, target) in self.target_lists[list].clone().into_iter().enumerate() {
            let case = self.bits(case as u64, Type::U32);
            let chosen = self.value(
                Operation::Compare(Comparison::EQ),
                Type::U32,
                &[index, case],
            );
            self.branch_if(chosen, true, target);
        }
        self.emit(Action::Trap, &[], &[]);
        Ok(())
    }

    /// Goes to `target` if `predicate` is `wanted`.
    pub(super) fn branch_if(&mut self, predicate: Reg, wanted: bool, target: Target) {
        let next = self.label();
        let (taken, other) = if wanted {
            (target, next)
        } else {
            (next, target)
        };
        self.emit(Action::Branch { taken, other }, &[], &[predicate]);
        self.emit(Action::Label(next), &[], &[]);
    }

    pub(super) fn label(&mut self) -> Target {
        self.body.labels += 1;
        Target::new(self.body.labels - 1)
    }
}
