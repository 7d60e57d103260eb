//! Between figment's values and the forms that sources write.

use std::ffi::OsString;

use figment::value::{Dict, Tag, Value as Node};
use serde_json::Value as Json;
use toml::de::DeValue;

pub fn from_json(value: Json) -> Node {
    match value {
        Json::String(text) => text.into(),
        other => Node::serialize(other).expect("figment has every type of JSON"),
    }
}

/// A path is a string, unless it is not UTF-8.
pub fn from_path(path: OsString) -> Node {
    let exactly = |path| Node::serialize(path).expect("it is a list of numbers");
    path.into_string().map_or_else(exactly, Node::from)
}

pub fn from_toml(value: &DeValue) -> Node {
    match value {
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Integer(integer) => {
            let (digits, radix) = (integer.as_str(), integer.radix());
            let signed = i64::from_str_radix(digits, radix).map(Node::from);
            let number = signed.or_else(|_| u64::from_str_radix(digits, radix).map(Node::from));
            number.unwrap_or_else(|_| integer.to_string().into())
        }
        DeValue::Float(float) => float.as_str().parse::<f64>().unwrap_or(f64::NAN).into(),
        DeValue::Boolean(boolean) => (*boolean).into(),
        DeValue::Datetime(datetime) => datetime.to_string().into(),
        DeValue::Array(items) => {
            let items = items.iter().map(|item| from_toml(item.get_ref()));
            Node::Array(Tag::Default, items.collect())
        }
        DeValue::Table(table) => {
            let pairs = table.iter();
            let pairs = pairs.map(|(key, it)| (key.get_ref().to_string(), from_toml(it.get_ref())));
            Node::Dict(Tag::Default, pairs.collect())
        }
    }
}

/// What text with no type most likely is: a value in TOML's syntax, or else a string.
pub fn guess(text: &str) -> Node {
    DeValue::parse(text).map_or_else(|_| text.into(), |value| from_toml(value.get_ref()))
}

/// The text that would set one of our keys to this value.
pub fn to_text(value: &Node) -> OsString {
    match value {
        Node::String(_, text) => text.into(),
        Node::Array(_, words) if words.is_empty() => "none".into(),
        Node::Array(_, words) => {
            let words: Vec<_> = words.iter().map(to_text).collect();
            words.join(",".as_ref())
        }
        Node::Dict(..) => value.deserialize().unwrap_or_default(),
        _ => match value.to_f64().filter(|number| !number.is_finite()) {
            Some(number) => number.to_string().into(),
            None => serde_json::to_string(value).unwrap_or_default().into(),
        },
    }
}

/// Puts `value` at `path`, in place of whatever is there or in the way.
pub fn insert(dict: &mut Dict, path: &[&str], value: Node) {
    match path {
        [] => {}
        [last] => _ = dict.insert((*last).into(), value),
        [first, rest @ ..] => {
            let mut inner = dict
                .remove(*first)
                .and_then(Node::into_dict)
                .unwrap_or_default();
            insert(&mut inner, rest, value);
            dict.insert((*first).into(), inner.into());
        }
    }
}
