//! What a guest's handles stand for, during one call.
//!
//! Numbers are never reused, so a handle kept from an earlier call cannot come to mean something
//! else, and a garbage collector may drop it whenever it likes.

use std::{borrow::Cow, cell::OnceCell, sync::Arc};

use pintle_core::{ApiError, Details, Object};
use pintle_runtime::{
    api::KindView,
    keys::{Lent, Look, Looks},
};
use smol_str::SmolStr;
use wasmtime::{Result, component::Resource, format_err};

use crate::{
    bindings::{cache, objects},
    limits::{Breach, Limit, MAX_HANDLES},
};

/// An instance that has failed to drop this many handles is retired.
const MAX_LEAKED: usize = 50_000;

enum Entry {
    /// It is `lent` if what the guest looks at in it is tracked.
    Object {
        cluster: SmolStr,
        object: Arc<Object>,
        lent: Option<Lent>,
    },
    Error(Box<ApiError>),
    Kind(KindView),
    Dropped,
}

#[derive(Default)]
pub(crate) struct Handles {
    /// The number of the first entry.
    first: u32,
    entries: Vec<Entry>,
    undropped: usize,
    looks: Looks,
    /// A guest mostly asks several things of one object in a row.
    last_opened: Option<Opened>,
}

struct Opened {
    handle: u32,
    json: OnceCell<String>,
    details: OnceCell<Details>,
}

impl Handles {
    pub fn add_object(&mut self, cluster: &SmolStr, object: Arc<Object>) -> Result<Resource<objects::Object>> {
        self.add(Entry::Object { cluster: cluster.clone(), object, lent: None })
    }

    /// The number of the next read that is [tracked](Self::add_read), if there is room for one.
    pub fn next_read(&self) -> Option<u32> {
        self.looks.next_read()
    }

    /// For the answer to a get or a list.
    pub fn add_read(
        &mut self,
        cluster: &SmolStr,
        objects: Vec<Arc<Object>>,
        is_tracked: bool,
    ) -> Result<Vec<Resource<objects::Object>>> {
        let mut lent = self.looks.add_read(if is_tracked { &objects } else { &[] });
        let entry = |object| Entry::Object { cluster: cluster.clone(), object, lent: lent.next() };
        objects.into_iter().map(entry).map(|entry| self.add(entry)).collect()
    }

    pub fn add_error(&mut self, error: ApiError) -> Result<Resource<objects::Error>> {
        self.add(Entry::Error(Box::new(error)))
    }

    pub fn add_kind(&mut self, kind: KindView) -> Result<Resource<cache::ServedKind>> {
        self.add(Entry::Kind(kind))
    }

    fn add<T: 'static>(&mut self, entry: Entry) -> Result<Resource<T>> {
        if self.room() == 0 {
            return Err(Breach(Limit::Handles, format!("it took more than {MAX_HANDLES} handles in one call")).into());
        }
        self.entries.push(entry);
        self.undropped += 1;
        Ok(Resource::new_own(self.first + self.entries.len() as u32 - 1))
    }

    pub fn room(&self) -> usize {
        MAX_HANDLES - self.entries.len()
    }

    /// The only way to an object. `look` must cover all that the guest learns from it, or a change may wake no one.
    pub fn object(&mut self, handle: &Resource<objects::Object>, look: Look<'_>) -> Result<(&SmolStr, &Arc<Object>)> {
        match handle.rep().checked_sub(self.first).and_then(|index| self.entries.get(index as usize)) {
            Some(Entry::Object { cluster, object, lent }) => {
                lent.iter().for_each(|lent| self.looks.note(*lent, look));
                Ok((cluster, object))
            }
            _ => Err(expired()),
        }
    }

    pub fn error(&self, handle: &Resource<objects::Error>) -> Result<&ApiError> {
        match self.entry(handle.rep()) {
            Some(Entry::Error(error)) => Ok(error),
            _ => Err(expired()),
        }
    }

    pub fn kind(&self, handle: &Resource<cache::ServedKind>) -> Result<&KindView> {
        match self.entry(handle.rep()) {
            Some(Entry::Kind(kind)) => Ok(kind),
            _ => Err(expired()),
        }
    }

    pub fn json(&mut self, handle: &Resource<objects::Object>, look: Look<'_>) -> Result<&str> {
        let (object, opened) = self.open(handle, look)?;
        Ok(opened.json.get_or_init(|| object.json().into_owned()))
    }

    pub fn details(&mut self, handle: &Resource<objects::Object>, look: Look<'_>) -> Result<&Details> {
        let (object, opened) = self.open(handle, look)?;
        Ok(opened.details.get_or_init(|| match object.json() {
            Cow::Borrowed(json) => Details::of(json),
            // Expanding it is most of the work, so the result is kept for the fields.
            Cow::Owned(json) => Details::of(opened.json.get_or_init(|| json)),
        }))
    }

    fn open(&mut self, handle: &Resource<objects::Object>, look: Look<'_>) -> Result<(Arc<Object>, &Opened)> {
        let object = self.object(handle, look)?.1.clone();
        self.last_opened.take_if(|opened| opened.handle != handle.rep());
        let unopened = || Opened { handle: handle.rep(), json: OnceCell::new(), details: OnceCell::new() };
        Ok((object, self.last_opened.get_or_insert_with(unopened)))
    }

    fn entry(&self, number: u32) -> Option<&Entry> {
        self.entries.get(number.checked_sub(self.first)? as usize)
    }

    pub fn release<T: 'static>(&mut self, handle: Resource<T>) -> Result<()> {
        self.undropped = self.undropped.saturating_sub(1);
        if let Some(entry) = handle.rep().checked_sub(self.first).and_then(|index| self.entries.get_mut(index as usize))
        {
            *entry = Entry::Dropped;
        }
        Ok(())
    }

    /// Gives what the guest has looked at.
    pub fn end_call(&mut self) -> Looks {
        self.first += self.entries.len() as u32;
        // With no handle left to mean something else, a lasting instance need never run out of numbers.
        if self.undropped == 0 && self.first > u32::MAX / 4 {
            self.first = 0;
        }
        self.entries.clear();
        self.entries.shrink_to(64);
        self.last_opened = None;
        std::mem::take(&mut self.looks)
    }

    /// Whether the instance has leaked too many handles, or is running out of numbers.
    pub fn is_worn(&self) -> bool {
        self.undropped > MAX_LEAKED || self.first > u32::MAX / 2
    }
}

fn expired() -> wasmtime::Error {
    format_err!("it used a handle from an earlier call")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handle_from_an_earlier_call_can_be_dropped_but_not_used() {
        let mut handles = Handles::default();
        let earlier = handles.add_error(ApiError::invalid("earlier")).unwrap();
        handles.end_call();
        let later = handles.add_error(ApiError::invalid("later")).unwrap();
        assert!(handles.error(&earlier).is_err());
        handles.release(earlier).unwrap();
        assert_eq!(handles.error(&later).unwrap().message, "later");
    }
}
