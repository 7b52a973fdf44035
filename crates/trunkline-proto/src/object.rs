use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use bytes::Bytes;
use serde::de::{DeserializeOwned, DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::json::write_string;
use crate::parser::Raw;
use crate::{Json, JsonError, Output, keys};

type Key = Cow<'static, str>;

/// A JSON object opened one level deep: its keys in order, and each value as it came.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Object {
    members: Vec<(Key, Json)>,
}

impl Object {
    /// An object with no members.
    pub const fn new() -> Self {
        Self { members: Vec::new() }
    }

    /// Opens an object. Of a repeated key the last counts, as in JavaScript and Python.
    pub fn parse(json: &Json) -> Result<Self, JsonError> {
        let mut object = Self::parse_with_repeats(json)?;
        object.drop_repeats();
        Ok(object)
    }

    /// Opens an object and keeps repeated keys, for [`Object::repeated_key`] to find.
    pub fn parse_with_repeats(json: &Json) -> Result<Self, JsonError> {
        if !json.is_object() {
            return Err(JsonError("expected an object".into()));
        }
        Ok(Members { source: json.source(), meta: None, limit: usize::MAX }
            .deserialize(&mut json.deserializer())?)
    }

    /// The members of a value that encodes as an object; none for any other value.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        Json::of(value).to_object().unwrap_or_default()
    }

    /// The value of `key`.
    #[inline]
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.members.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The value of `key`, if it is a string.
    #[inline]
    pub fn get_str(&self, key: &str) -> Option<Cow<'_, str>> {
        self.get(key)?.as_str()
    }

    /// The members of the object under `key`; none if it is absent or something else.
    pub fn get_object(&self, key: &str) -> Object {
        self.get(key).and_then(Json::to_object).unwrap_or_default()
    }

    /// The items of the array under `key`; none if it is absent or something else.
    pub fn get_items(&self, key: &str) -> impl Iterator<Item = Json> {
        self.get(key).into_iter().flat_map(Json::items)
    }

    /// Whether `key` holds `true`.
    #[inline]
    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(Json::is_true)
    }

    /// Whether `key` holds anything but `null`.
    #[inline]
    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| !value.is_null())
    }

    /// Sets `key`, keeping its place if it is there already.
    pub fn set(&mut self, key: impl Into<Key>, value: impl Into<Json>) {
        let (key, value) = (key.into(), value.into());
        match self.members.iter_mut().find(|(name, _)| *name == key) {
            Some(member) => member.1 = value,
            None => self.members.push((key, value)),
        }
    }

    /// Sets `key` unless it has a value.
    #[inline]
    pub fn set_default(&mut self, key: &'static str, value: Json) {
        if !self.has(key) {
            self.set(key, value);
        }
    }

    /// This object with `key` set.
    #[must_use]
    pub fn with(mut self, key: impl Into<Key>, value: impl Into<Json>) -> Self {
        self.set(key, value);
        self
    }

    /// This object with `key` set if there is a value for it.
    #[must_use]
    pub fn with_some(self, key: impl Into<Key>, value: Option<impl Into<Json>>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    /// Takes `key` out.
    #[inline]
    pub fn remove(&mut self, key: &str) -> Option<Json> {
        let index = self.members.iter().position(|(name, _)| name == key)?;
        Some(self.members.remove(index).1)
    }

    /// Gives the value of `from` to `to`.
    pub fn rename(&mut self, from: &str, to: &'static str) {
        if let Some(value) = self.remove(from) {
            self.set(to, value);
        }
    }

    /// Edits the object under `key`, which is made if need be and dropped if it ends up empty.
    pub fn edit<T>(&mut self, key: &'static str, change: impl FnOnce(&mut Object) -> T) -> T {
        let mut inner = self.get_object(key);
        let outcome = change(&mut inner);
        if inner.is_empty() {
            self.remove(key);
        } else {
            self.set(key, inner);
        }
        outcome
    }

    /// Edits each object in the array under `key`.
    pub fn edit_each(&mut self, key: &'static str, mut change: impl FnMut(&mut Object)) {
        let Some(array) = self.get(key).filter(|value| value.is_array()) else { return };
        let edited = Json::array(array.items().map(|item| match item.to_object() {
            Some(mut object) => {
                change(&mut object);
                object.to_json()
            }
            None => item,
        }));
        self.set(key, edited);
    }

    /// The members in order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.members.iter().map(|(key, value)| (key.as_ref(), value))
    }

    /// The number of members.
    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Whether there are no members.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// A key that occurs twice, compared unescaped.
    pub fn repeated_key(&self) -> Option<&str> {
        let mut names = self.iter().map(|(key, _)| key);
        if self.members.len() <= 16 {
            let seen_before =
                |&(index, key): &(usize, &str)| self.members[..index].iter().any(|m| m.0 == key);
            return names.enumerate().find(seen_before).map(|(_, key)| key);
        }
        let mut seen = HashSet::new();
        names.find(|key| !seen.insert(*key))
    }

    pub(crate) fn drop_repeats(&mut self) {
        if self.repeated_key().is_some() {
            let mut seen = HashSet::new();
            self.members.reverse();
            self.members.retain(|(key, _)| seen.insert(key.clone()));
            self.members.reverse();
        }
    }

    /// Decodes the whole object.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, JsonError> {
        self.to_json().decode()
    }

    /// The object as text.
    pub fn to_json(&self) -> Json {
        let mut out = Vec::with_capacity(self.size_hint());
        self.write(&mut out);
        Json::trusted(out)
    }

    /// About how many bytes the text takes.
    pub fn size_hint(&self) -> usize {
        self.iter().map(|(key, value)| key.len() + value.as_bytes().len() + 4).sum::<usize>() + 2
    }

    pub(crate) fn write(&self, out: &mut impl Output) {
        out.end().push(b'{');
        self.write_members(out);
        out.end().push(b'}');
    }

    pub(crate) fn write_members(&self, out: &mut impl Output) {
        for (index, (key, value)) in self.members.iter().enumerate() {
            let end = out.end();
            if index > 0 {
                end.push(b',');
            }
            write_string(end, key);
            end.push(b':');
            out.put(value);
        }
    }
}

impl From<Object> for Json {
    fn from(object: Object) -> Self {
        object.to_json()
    }
}

impl<K: Into<Key>, V: Into<Json>> FromIterator<(K, V)> for Object {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(members: I) -> Self {
        let members = members.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        let mut object = Self { members };
        object.drop_repeats();
        object
    }
}

impl IntoIterator for Object {
    type Item = (Key, Json);
    type IntoIter = std::vec::IntoIter<(Key, Json)>;

    fn into_iter(self) -> Self::IntoIter {
        self.members.into_iter()
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_json().fmt(f)
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// Works under [`Json::decode`], and not inside a flattened or tagged type.
impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&Json::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

/// Reads an object's members as slices of `source`. `null` reads as no members.
pub(crate) struct Members<'a> {
    pub source: &'a Bytes,
    /// Where to open `_meta` in the same pass, if that is wanted.
    pub meta: Option<&'a mut Option<Object>>,
    /// The most members to take.
    pub limit: usize,
}

impl<'de> DeserializeSeed<'de> for Members<'_> {
    type Value = Object;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Object, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Members<'_> {
    type Value = Object;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<Object, E> {
        Ok(Object::new())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Object, A::Error> {
        let mut members = Vec::new();
        while let Some(key) = map.next_key_seed(Interned)? {
            if members.len() == self.limit {
                return Err(serde::de::Error::custom(format_args!("an object has over {} keys", self.limit)));
            }
            match &mut self.meta {
                Some(meta) if key == "_meta" => {
                    let opened = map.next_value_seed(Members { meta: None, ..self })?;
                    if meta.replace(opened).is_some() {
                        return Err(serde::de::Error::duplicate_field("_meta"));
                    }
                }
                _ => members.push((key, Json::within(self.source, &map.next_value::<Raw>()?))),
            }
        }
        Ok(Object { members })
    }
}

struct Interned;

impl<'de> DeserializeSeed<'de> for Interned {
    type Value = Key;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Key, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Interned {
    type Value = Key;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<Key, E> {
        Ok(keys::intern(key).map_or_else(|| Cow::Owned(key.to_owned()), Cow::Borrowed))
    }
}
