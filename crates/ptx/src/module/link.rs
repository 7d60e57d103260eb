//! Linking: which definition each name in each text stands for.

use rustc_hash::FxHashMap;

use super::{Module, TextNames};
use crate::error::ParseErrorKind;
use crate::ir::Symbol;
use crate::parse::{self, Item, Linkage, Outline, Storage, TextPosition, invalid};
use crate::types::Space;

/// Gives every name in every text its meaning.
#[derive(Default)]
pub struct Linker {
    exported: FxHashMap<String, Symbol>,
    /// For each text, the items that yield to a definition elsewhere, and its aliases.
    pending: Vec<Outline>,
}

fn name_of(item: &Item) -> (&String, TextPosition) {
    match item {
        Item::Variable(declaration) => (&declaration.name, declaration.at),
        Item::Function(signature) => (&signature.name, signature.at),
    }
}

fn unresolved<T>(at: TextPosition, message: String) -> parse::Result<T> {
    Err(parse::Error::new(ParseErrorKind::Unresolved, at, message))
}

impl Linker {
    /// Enters the definitions that nothing can override.
    pub fn define(
        &mut self,
        module: &mut Module,
        input: usize,
        mut outline: Outline,
    ) -> parse::Result<()> {
        module.version = module.version.max(outline.version);
        if outline.sm > module.sm {
            (module.sm, module.target) = (outline.sm, outline.target.clone());
        }
        let mut symbols = FxHashMap::default();
        for (linkage, item) in std::mem::take(&mut outline.items) {
            let is_prototype =
                matches!(&item, Item::Function(signature) if signature.body.is_none());
            if is_prototype || matches!(linkage, Linkage::Extern | Linkage::Weak) {
                outline.items.push((
                    if is_prototype {
                        Linkage::Extern
                    } else {
                        linkage
                    },
                    item,
                ));
                continue;
            }
            let (name, at) = name_of(&item);
            let (name, symbol) = (name.clone(), module.add_item(input, item));
            if symbols.insert(name.clone(), symbol).is_some() {
                return invalid(at, format!("`{name}` is defined twice"));
            }
            if linkage == Linkage::Visible && self.exported.insert(name.clone(), symbol).is_some() {
                return unresolved(at, format!("`{name}` is already defined in another text"));
            }
        }
        module.inputs.push(TextNames {
            symbols,
            files: std::mem::take(&mut outline.files),
            is_for_debugging: outline.is_for_debugging,
        });
        self.pending.push(outline);
        Ok(())
    }

    /// Enters the weak definitions that nothing overrode.
    pub fn define_weak(&mut self, module: &mut Module) {
        for (owner, outline) in self.pending.iter_mut().enumerate() {
            for (_, item) in outline
                .items
                .extract_if(.., |(linkage, _)| *linkage == Linkage::Weak)
            {
                let name = name_of(&item).0.clone();
                let symbol = *self
                    .exported
                    .entry(name.clone())
                    .or_insert_with(|| module.add_item(owner, item));
                module.inputs[owner].symbols.entry(name).or_insert(symbol);
            }
        }
    }

    /// Binds the names that `input` only declares.
    pub fn resolve(&mut self, module: &mut Module, input: usize) -> parse::Result<()> {
        let outline = std::mem::take(&mut self.pending[input]);
        for (alias, original, at) in outline.aliases {
            let symbols = &mut module.inputs[input].symbols;
            let Some(&symbol @ Symbol::Function(_)) = symbols.get(&original) else {
                return invalid(
                    at,
                    format!("`{original}` is not a function that this text defines"),
                );
            };
            symbols.insert(alias, symbol);
        }
        for (_, mut item) in outline.items {
            let (name, at) = name_of(&item);
            let name = name.clone();
            if module.inputs[input].symbols.contains_key(&name) {
                continue;
            }
            let symbol = match (self.exported.get(&name), &mut item) {
                (Some(&symbol), _) => symbol,
                // In a text on its own, ptxas takes it for a definition.
                (None, Item::Variable(declared))
                    if self.pending.len() == 1
                        && declared.storage != Storage::Memory(Space::Shared) =>
                {
                    module.add_item(input, item)
                }
                (None, Item::Variable(declared))
                    if declared.storage != Storage::Memory(Space::Shared) =>
                {
                    return unresolved(
                        at,
                        format!("the variable `{name}` is declared `.extern`, but defined nowhere"),
                    );
                }
                (None, Item::Variable(dynamic_shared)) => {
                    dynamic_shared.size = 0;
                    module.add_item(input, item)
                }
                (None, Item::Function(_)) => module.add_item(input, item),
            };
            module.inputs[input].symbols.insert(name, symbol);
        }
        Ok(())
    }
}
