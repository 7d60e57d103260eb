//! The catalog's writer: gives each function, site and result code one id, and saves facts with a
//! plain `write`, before any record can refer to them.

use std::fs::{self, File};
use std::hash::Hash;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

use ocannl_debug_core::guest::KeptFile;
use rustc_hash::FxHashMap;

use crate::store::catalog::{Catalog, Fact, Function, Site, Status};
use crate::store::record::StatusId;
use crate::store::{CATALOG, frame};
use crate::{FunctionId, Options, RunDir, RunInfo, SiteId};

/// A catalog is rewritten when it has doubled, and grown by this much.
const SLACK: u64 = 64 << 10;

pub struct Definitions {
    name: String,
    file: KeptFile,
    length: u64,
    rewrite_at: u64,
    functions: FxHashMap<Function, FunctionId>,
    sites: FxHashMap<Site, SiteId>,
    /// The same, by id.
    site_list: Vec<Site>,
    statuses: FxHashMap<Status, StatusId>,
    pub unsaved: Vec<Fact>,
}

impl Definitions {
    pub fn create(directory: &RunDir, options: &Options, run: RunInfo) -> io::Result<Self> {
        let name = format!("{}.{CATALOG}", options.stem);
        let bytes = Catalog {
            run,
            placement: Some(options.placement.clone()),
            ..Catalog::default()
        }
        .save();
        let mut file = directory.keep(&name)?;
        file.get()?.write_all(&bytes)?;
        Ok(Self {
            name,
            file,
            length: bytes.len() as u64,
            rewrite_at: SLACK,
            functions: FxHashMap::default(),
            sites: FxHashMap::default(),
            site_list: Vec::new(),
            statuses: FxHashMap::default(),
            unsaved: Vec::new(),
        })
    }

    pub fn function(&mut self, function: Function) -> FunctionId {
        intern(
            &mut self.functions,
            function,
            FunctionId::after,
            |id, it| self.unsaved.push(Fact::Function(id, it)),
        )
    }

    pub fn status(&mut self, status: Status) -> StatusId {
        intern(&mut self.statuses, status, StatusId::after, |id, it| {
            self.unsaved.push(Fact::Status(id, it))
        })
    }

    pub fn site(&mut self, site: Site) -> SiteId {
        intern(&mut self.sites, site, SiteId::after, |id, it| {
            self.site_list.push(it.clone());
            self.unsaved.push(Fact::Site(id, it));
        })
    }

    pub fn stack(&mut self, site: SiteId, frames: &[SiteId]) -> SiteId {
        match self.site_list.get(site.get() as usize - 1) {
            Some(plain) => self.site(Site {
                stack: frames.into(),
                ..plain.clone()
            }),
            None => site,
        }
    }

    pub fn save(&mut self, facts: &[Fact], directory: &RunDir) -> io::Result<()> {
        let mut bytes = Vec::new();
        facts
            .iter()
            .for_each(|fact| frame::append(&mut bytes, fact));
        let mut file = self.file.get()?;
        if let Err(error) = file.write_all(&bytes) {
            // Half a frame would put all later ones out of step.
            file.set_len(self.length)?;
            file.seek(SeekFrom::End(0))?;
            return Err(error);
        }
        self.length += bytes.len() as u64;
        if self.length >= self.rewrite_at {
            // The long form is as good as the short one, so a failure only puts this off.
            _ = self.rewrite(directory);
            self.rewrite_at = 2 * self.length + SLACK;
        }
        Ok(())
    }

    fn rewrite(&mut self, directory: &RunDir) -> io::Result<()> {
        let path = directory.path().join(&self.name);
        let bytes = Catalog::load(&fs::read(&path)?).0.save();
        self.file = directory.replace(&self.name, |mut file, _| {
            file.write_all(&bytes)?;
            KeptFile::new(file, path)
        })?;
        self.length = bytes.len() as u64;
        Ok(())
    }
}

fn intern<T: Clone + Eq + Hash, Id: Copy>(
    known: &mut FxHashMap<T, Id>,
    value: T,
    id_after: fn(usize) -> Id,
    announce: impl FnOnce(Id, T),
) -> Id {
    let id = id_after(known.len());
    *known.entry(value).or_insert_with_key(|value| {
        announce(id, value.clone());
        id
    })
}

/// Adds `fact` to the catalog of a run that has ended.
pub fn append_fact(catalog: &Path, fact: &Fact) -> io::Result<()> {
    let mut file = File::options().append(true).open(catalog)?;
    let length = file.metadata()?.len() as usize;
    file.set_len((length - length % frame::WORD) as u64)?;
    let mut bytes = Vec::new();
    frame::append(&mut bytes, fact);
    file.write_all(&bytes)
}
