//! Has figment merge the layers, and keeps beside its result what each value overrode.

use std::collections::BTreeMap;
use std::ffi::OsString;

use figment::value::{Dict, Map, Value as Node};
use figment::{Figment, Metadata, Profile, Provider};

use super::keys::Key;
use super::layer::{Layer, figment_profile};
use super::node;
use super::origin::{Assignment, Origin};
use super::value::Value;

/// Merges `layers`, which go from the highest to the lowest, over `base`.
pub(super) fn figment(base: Figment, layers: &[Layer]) -> Figment {
    let lowest_first = layers.iter().rev().filter(|it| !it.settings.is_empty());
    lowest_first.fold(base, |lower, layer| match &layer.chosen {
        None => lower.merge(layer),
        // Selected over the whole, a file's profile would beat the sources above that file too.
        Some(profile) => {
            let own = Figment::from(layer).select(figment_profile(Some(profile)));
            let selected = Selected(values(&own));
            lower.merge(own.select(Profile::Default)).merge(selected)
        }
    })
}

fn values(figment: &Figment) -> Dict {
    let all = figment.find_value("").ok().and_then(Node::into_dict);
    all.expect("no layer fails to give its values")
}

/// Values that still have the tags of the provider that they came from.
struct Selected(Dict);

impl Provider for Selected {
    fn metadata(&self) -> Metadata {
        Metadata::named("the chosen profile")
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        Ok(Profile::Default.collect(self.0.clone()))
    }
}

/// What some layers come to.
#[derive(Debug, Default)]
pub(super) struct Merged {
    pub values: Dict,
    /// By full name, every value that was given, the winner first.
    pub histories: BTreeMap<String, Vec<Assignment>>,
}

impl Merged {
    pub fn of(layers: &[Layer]) -> Self {
        let mut histories = BTreeMap::<_, Vec<_>>::new();
        for (position, layer) in layers.iter().enumerate() {
            for setting in layer.by_rank() {
                histories
                    .entry(setting.raw.full_name())
                    .or_default()
                    .push(Assignment {
                        text: setting.raw.value.clone(),
                        origin: setting.raw.origin.clone(),
                        rank: (position, setting.profile.is_none()),
                    });
            }
        }
        let values = values(&figment(Figment::new(), layers));
        Self { values, histories }
    }

    /// The text of a key's value, if any layer sets it.
    pub fn text(&self, key: Key) -> Option<OsString> {
        self.values.get(key.name()).map(node::to_text)
    }

    /// A key's value and origin, for those that are needed before there are settings.
    pub fn get<T: Value>(&self, key: Key) -> Option<(T, &Origin)> {
        let origin = &self.histories.get(key.name())?.first()?.origin;
        Some((T::parse_os(&self.text(key)?).ok()?, origin))
    }
}

/// Settings that cannot be used make a figment that gives the reason to whoever extracts from it.
impl Provider for super::Error {
    fn metadata(&self) -> Metadata {
        Metadata::named("ocannl-debug's settings")
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        Err(self.to_string().into())
    }
}
