//! The texts and the call sites of a page. Each is stored once, however many records and runs have it.

use rustc_hash::FxHashMap;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::store::catalog::{Catalog, Site};
use crate::{SiteId, Style};

/// A longer text is cut.
const TEXT_BYTES: usize = 4_000;

/// An index into the page's texts.
pub type Text = usize;

pub struct Tables<'a> {
    pub style: &'a Style,
    texts: FxHashMap<String, Text>,
    /// Each run numbers its sites in its own way, so the key has the page's indices for its stack.
    indices: FxHashMap<(Site, Vec<usize>), usize>,
    sites: Vec<ShownSite>,
}

#[derive(Serialize)]
struct ShownSite {
    /// As `location_format` asks, which may make many sites look alike.
    place: Option<String>,
    /// As the sums of memory name it.
    identity: String,
    function: String,
    url: Option<String>,
    stack: Vec<usize>,
}

impl<'a> Tables<'a> {
    pub fn new(style: &'a Style) -> Self {
        Self {
            style,
            texts: FxHashMap::default(),
            indices: FxHashMap::default(),
            sites: Vec::new(),
        }
    }

    pub fn text(&mut self, text: &str) -> Text {
        if let Some(&known) = self.texts.get(text) {
            return known;
        }
        let next = self.texts.len();
        *self.texts.entry(cut(text)).or_insert(next)
    }

    /// An index into the page's sites.
    pub fn site(&mut self, catalog: &Catalog, id: Option<SiteId>) -> Option<usize> {
        let site = catalog.site(id)?;
        let frames = catalog.stack(site);
        let stack = frames
            .map(|it| self.frame(catalog, it, Vec::new()))
            .collect();
        Some(self.frame(catalog, site, stack))
    }

    fn frame(&mut self, catalog: &Catalog, site: &Site, stack: Vec<usize>) -> usize {
        let mut bare = site.clone();
        bare.stack.clear();
        *(self.indices.entry((bare, stack.clone()))).or_insert_with(|| {
            self.sites.push(ShownSite {
                place: self.style.location(site).map(|it| it.to_string()),
                identity: site.place(true).to_string(),
                function: site.function.clone(),
                url: self.style.link(site, &catalog.run),
                stack,
            });
            self.sites.len() - 1
        })
    }
}

impl Serialize for Tables<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut texts = vec![""; self.texts.len()];
        for (text, &index) in &self.texts {
            texts[index] = text;
        }
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("strings", &texts)?;
        map.serialize_entry("sites", &self.sites)?;
        map.end()
    }
}

/// As much of `text` as a page holds.
pub fn cut(text: &str) -> String {
    let (kept, rest) = text.split_at(text.floor_char_boundary(TEXT_BYTES));
    match rest.len() {
        0 => kept.into(),
        more => format!("{kept}… ({more} more bytes)"),
    }
}
