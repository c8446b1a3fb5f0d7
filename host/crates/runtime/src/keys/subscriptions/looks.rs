//! What a guest looks at, through its handles, in the objects that its cached reads gave it.

use std::{borrow::Cow, sync::Arc};

use pintle_core::Object;
use smol_str::SmolStr;

use super::{
    MAX_SUBSCRIPTIONS,
    fields::{self, Fields, Mask, NAME, NameHash, WHOLE},
};

/// Beyond either of these, the object counts whole.
const MAX_POINTER_BYTES: usize = 512;
const MAX_BYTES_IN_A_CALL: usize = 4 << 20;

/// What one accessor shows of an object.
#[derive(Clone, Copy)]
pub enum Look<'a> {
    /// Its kind, namespace, name or UID, which no update changes.
    Identity,
    Label(&'a str),
    Annotation(&'a str),
    /// The value at a JSON pointer.
    Field(&'a str),
    Whole,
}

/// Of one reconcile.
#[derive(Default)]
pub struct Looks {
    reads: Vec<Read>,
    pointer_bytes: usize,
}

struct Read {
    pointers: Vec<SmolStr>,
    objects: Vec<(NameHash, Mask)>,
}

/// One object of one read.
#[derive(Clone, Copy)]
pub struct Lent {
    read: u32,
    object: u32,
}

impl Looks {
    /// The number that the next read gets, if it finds anything. None if no more reads can be tracked.
    pub fn next_read(&self) -> Option<u32> {
        (self.reads.len() < MAX_SUBSCRIPTIONS).then_some(self.reads.len() as u32)
    }

    pub fn add_read(&mut self, objects: &[Arc<Object>]) -> impl Iterator<Item = Lent> + use<> {
        let read = self.reads.len() as u32;
        if !objects.is_empty() {
            let objects = objects.iter().map(|it| (NameHash::of(it.namespace(), it.name()), 0)).collect();
            self.reads.push(Read { pointers: Vec::new(), objects });
        }
        (0..objects.len() as u32).map(move |object| Lent { read, object })
    }

    pub fn note(&mut self, lent: Lent, look: Look<'_>) {
        let Read { pointers, objects } = &mut self.reads[lent.read as usize];
        let (_, mask) = &mut objects[lent.object as usize];
        let pointer = match look {
            _ if *mask == WHOLE => return,
            Look::Identity => return *mask |= NAME,
            Look::Whole | Look::Field("") => return *mask = WHOLE,
            Look::Label(key) => entry_of("/metadata/labels/", key),
            Look::Annotation(key) => entry_of("/metadata/annotations/", key),
            Look::Field(pointer) => pointer.into(),
        };
        if pointer.len() > MAX_POINTER_BYTES || self.pointer_bytes > MAX_BYTES_IN_A_CALL {
            return *mask = WHOLE;
        }
        let known = pointers.len();
        *mask |= NAME | fields::bit_of(pointers, &pointer);
        self.pointer_bytes += (pointers.len() - known) * (size_of::<SmolStr>() + pointer.len());
    }

    /// For each read, by its number.
    pub fn into_fields(self) -> impl Iterator<Item = Fields> {
        self.reads.into_iter().map(|Read { pointers, objects }| Fields::new(pointers, objects))
    }

    pub fn is_empty(&self) -> bool {
        self.reads.is_empty()
    }
}

fn entry_of(map: &str, key: &str) -> Cow<'static, str> {
    [map, &key.replace('~', "~0").replace('/', "~1")].concat().into()
}
