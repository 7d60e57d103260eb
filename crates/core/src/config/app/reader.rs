//! A deserializer that lets the program's type say how each value is to be read.

// The error is figment's, whatever its size.
#![allow(clippy::result_large_err)]

use std::cell::RefCell;
use std::collections::VecDeque;

use figment::Error;
use figment::value::{Dict, Value as Node};
use serde::de::value::{MapAccessDeserializer, SeqDeserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, Visitor,
};

use super::Given;
use crate::config::names::normalize;
use crate::config::node;
use crate::config::value::Value;

type Words = &'static [&'static str];

/// A key that a struct has no field for.
pub struct Stray {
    pub path: Vec<String>,
    pub fields: Words,
    /// The fields that nothing sets.
    pub unset: Vec<&'static str>,
}

pub struct Reader<'a> {
    given: &'a Given<'a>,
    strays: RefCell<Vec<Stray>>,
}

impl<'a> Reader<'a> {
    pub fn new(given: &'a Given<'a>) -> Self {
        Self {
            given,
            strays: RefCell::default(),
        }
    }

    /// An error's `path` leads to the value at fault.
    pub fn read<T: DeserializeOwned>(&self, values: &Dict) -> Result<T, Error> {
        let top = Part {
            reader: self,
            path: Vec::new(),
            node: values.clone().into(),
            text: None,
        };
        T::deserialize(top)
    }

    pub fn strays(self) -> Vec<Stray> {
        self.strays.into_inner()
    }
}

/// One value, or one key of a map.
#[derive(Clone)]
struct Part<'a> {
    reader: &'a Reader<'a>,
    path: Vec<String>,
    node: Node,
    /// What was written, if the source has no types, so that `node` is a guess.
    text: Option<String>,
}

impl<'a> Part<'a> {
    fn of_text(&self, text: &str) -> Self {
        self.with(node::guess(text), Some(text.into()))
    }

    fn with(&self, node: Node, text: Option<String>) -> Self {
        Self {
            reader: self.reader,
            path: self.path.clone(),
            node,
            text,
        }
    }

    fn child(&self, key: &str, node: &Node) -> Self {
        let mut child = self.with(node.clone(), None);
        child.path.push(key.into());
        let given = self.reader.given.near(&child.path);
        let own = given.filter(|(key, raw)| key.path == child.path && raw.typed.is_none());
        child.text = own.map(|(_, raw)| raw.value.to_string_lossy().trim().into());
        child
    }

    /// A table's entries, each key as it was written.
    fn entries(&self, table: &Dict) -> Entries<'a> {
        let entry = |(key, node): (&String, &Node)| {
            let value = self.child(key, node);
            let given = self.reader.given.near(&value.path);
            let spelled = given.and_then(|(given, _)| given.spelled.get(self.path.len()));
            (spelled.unwrap_or(key).clone(), value)
        };
        Entries(table.iter().map(entry).collect())
    }

    /// Gives an error this place, unless it has one further in.
    fn locate<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        result.map_err(|mut error| {
            if error.path.is_empty() {
                error.path.clone_from(&self.path);
            }
            error
        })
    }

    fn items<'de, V: Visitor<'de>>(
        &self,
        items: impl Iterator<Item = Self>,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.locate(SeqDeserializer::new(items).deserialize_any(visitor))
    }
}

/// What is left of a table. It places an error itself, since a conversion such as `try_from` fails
/// only after the value's own deserializer has returned.
struct Entries<'a>(VecDeque<(String, Part<'a>)>);

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        let key = self.0.front().map(|(key, value)| {
            value.locate(seed.deserialize(value.with(key.as_str().into(), Some(key.clone()))))
        });
        key.transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let (_, value) = self
            .0
            .pop_front()
            .ok_or("a value was read before its key")?;
        value.locate(seed.deserialize(value.clone()))
    }
}

/// The type's own spelling of `word`.
fn among(words: Words, word: &str) -> Option<&'static str> {
    let alike = || words.iter().find(|it| normalize(it) == normalize(word));
    words.iter().find(|it| **it == word).or_else(alike).copied()
}

macro_rules! numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            // TOML's syntax lacks `007` and `.5`.
            let number = |text: &String| {
                let integer = text.parse::<i64>().map(Node::from);
                integer.or_else(|_| text.parse::<f64>().map(Node::from)).ok()
            };
            match self.text.as_ref().filter(|_| self.node.as_str().is_some()).and_then(number) {
                Some(number) => self.with(number, None).deserialize_any(visitor),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

macro_rules! same_as {
    ($target:ident: $($method:ident($($ignored:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $ignored,)* visitor: V) -> Result<V::Value, Error> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Part<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.locate(match &self.node {
            Node::Dict(_, table) => visitor.visit_map(self.entries(table)),
            Node::Array(_, items) => {
                self.items(items.iter().map(|it| self.with(it.clone(), None)), visitor)
            }
            scalar => scalar.deserialize_any(visitor),
        })
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.text.as_deref().map(bool::parse) {
            Some(Ok(value)) => self.locate(visitor.visit_bool(value)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.text {
            Some(text) => self.locate(visitor.visit_str(text)),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.text {
            Some(text) if self.node.as_array().is_none() => {
                let items = text.split(',').map(str::trim).filter(|it| !it.is_empty());
                self.items(items.map(|item| self.of_text(item)), visitor)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: Words,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Node::Dict(_, table) = &self.node else {
            return self.deserialize_any(visitor);
        };
        let set: Vec<_> = table.keys().filter_map(|key| among(fields, key)).collect();
        let mut entries = VecDeque::new();
        for (key, node) in table {
            let (field, value) = (among(fields, key), self.child(key, node));
            if field.is_none() {
                let unset = fields
                    .iter()
                    .copied()
                    .filter(|it| !set.contains(it))
                    .collect();
                let path = value.path.clone();
                self.reader.strays.borrow_mut().push(Stray {
                    path,
                    fields,
                    unset,
                });
            }
            entries.push_back((field.unwrap_or(key).into(), value));
        }
        self.locate(visitor.visit_map(Entries(entries)))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: Words,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.locate(
            match (&self.node, self.text.as_deref().or(self.node.as_str())) {
                (Node::Dict(_, table), _) => {
                    visitor.visit_enum(MapAccessDeserializer::new(self.entries(table)))
                }
                (_, Some(word)) => {
                    visitor.visit_enum(among(variants, word).unwrap_or(word).into_deserializer())
                }
                _ => self.clone().deserialize_any(visitor),
            },
        )
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    numbers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_f32 deserialize_f64
    }
    same_as!(deserialize_str: deserialize_string() deserialize_char() deserialize_identifier());
    same_as!(deserialize_seq: deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize));
    serde::forward_to_deserialize_any!(bytes byte_buf unit unit_struct map ignored_any);
}

impl<'de> IntoDeserializer<'de, Error> for Part<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
