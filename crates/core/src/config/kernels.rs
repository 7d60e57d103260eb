//! The settings of one kernel: each source's tables that name it, laid over the rest of that source.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::keys::Settings;
use super::layer::{Layer, Setting};
use super::origin::Origin;
use super::raw::RawSetting;
use super::settings::Provenance;
use crate::glob::{Glob, KernelName};

/// The `[kernel."glob"]` tables of some settings.
#[derive(Debug, Default)]
pub(super) struct KernelTables {
    /// Each glob once, with a place where it stands.
    globs: Vec<(Glob, Origin)>,
    /// The settings under each set of tables that has come up, by their indices.
    by_tables: Mutex<HashMap<Vec<usize>, Arc<Settings>>>,
    /// The same by symbol, for every launch asks. There are none where no table applies.
    by_symbol: Mutex<HashMap<Box<str>, Option<Arc<Settings>>>>,
}

impl KernelTables {
    pub fn of(layers: &[Layer]) -> Self {
        let mut tables = Self::default();
        for Setting { raw, .. } in layers.iter().flat_map(Layer::by_rank) {
            let Some(glob) = &raw.kernels else { continue };
            match tables.globs.iter_mut().find(|(known, _)| known == glob) {
                Some((_, origin)) => origin.clone_from(&raw.origin),
                None => tables.globs.push((glob.clone(), raw.origin.clone())),
            }
        }
        tables
    }
}

#[doc(hidden)]
impl Settings {
    /// The glob of each kernel's table, with a place where it stands.
    pub fn kernel_tables(&self) -> &[(Glob, Origin)] {
        &self.tables.globs
    }

    /// What applies to the launches of a kernel.
    pub fn for_kernel(self: &Arc<Self>, kernel: KernelName<'_>) -> Arc<Self> {
        let KernelTables {
            globs, by_symbol, ..
        } = &*self.tables;
        if globs.is_empty() {
            return self.clone();
        }
        let known = by_symbol.lock().get(kernel.symbol).cloned();
        let own = known.unwrap_or_else(|| {
            let tables: Vec<_> = (0..globs.len())
                .filter(|&it| globs[it].0.picks(kernel))
                .collect();
            let own = (!tables.is_empty()).then(|| self.under(tables));
            by_symbol.lock().insert(kernel.symbol.into(), own.clone());
            own
        });
        own.unwrap_or_else(|| self.clone())
    }

    /// For each of [`Self::kernel_tables`], what applies to a kernel that no other table names.
    pub fn by_table(&self) -> impl Iterator<Item = Arc<Self>> {
        (0..self.tables.globs.len()).map(|table| self.under(vec![table]))
    }

    /// Whether `test` holds at the top level or for any kernel. It must be about one key.
    pub fn anywhere(&self, test: impl Fn(&Self) -> bool) -> bool {
        test(self) || self.by_table().any(|settings| test(&settings))
    }

    fn under(&self, tables: Vec<usize>) -> Arc<Self> {
        let KernelTables {
            globs, by_tables, ..
        } = &*self.tables;
        let applies = |glob: &Glob| tables.iter().any(|&table| globs[table].0 == *glob);
        let lift = |setting: &Arc<Setting>| {
            let raw = RawSetting {
                kernels: None,
                ..setting.raw.clone()
            };
            Setting::new(raw, setting.value.clone())
        };
        let split = |layer: &Layer| {
            let mut own = layer.only(|it| it.raw.kernels.as_ref().is_some_and(applies));
            own.settings = own.settings.iter().map(lift).collect();
            [own, layer.only(|it| it.raw.kernels.is_none())]
        };
        let merge = || {
            Arc::new(Self::new(Provenance {
                layers: self.provenance.layers.iter().flat_map(split).collect(),
                directory: self.provenance.directory.clone(),
                ..Provenance::default()
            }))
        };
        by_tables
            .lock()
            .entry(tables.clone())
            .or_insert_with(merge)
            .clone()
    }
}
