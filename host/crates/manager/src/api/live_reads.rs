//! Counts the objects that a call has got from the server, by a read or a write, against its part of the memory budget.
//!
//! Cached objects are shared, and cost a call nothing. These are its own, for as long as it holds them.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicU64, Ordering},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use pintle_core::{ApiError, Object, reason, units::format_quantity};
use pintle_kube::{Client, InformerSpec, Meter};
use pintle_runtime::api::CallMemory;

#[derive(Default)]
pub(super) struct LiveReads(Mutex<Held>);

#[derive(Default)]
struct Held {
    memory: Option<Weak<dyn CallMemory>>,
    /// The answer to the last write. It is charged for before the next, since a write that is done cannot fail.
    written: Weak<Object>,
    /// With their sizes.
    objects: Vec<(Weak<Object>, u64)>,
    bytes: u64,
    /// A sweep looks at every object, so the next waits until there are twice the bytes that the last one left.
    sweep_at: u64,
}

impl LiveReads {
    pub fn begin_call(&self, memory: Weak<dyn CallMemory>) {
        *self.0.lock() = Held { memory: Some(memory), ..Held::default() };
    }

    pub async fn around_write(
        &self,
        write: impl Future<Output = Result<Option<Arc<Object>>, ApiError>>,
    ) -> Result<Option<Arc<Object>>, ApiError> {
        let earlier = self.0.lock().written.upgrade();
        if let Some(earlier) = earlier {
            self.hold(earlier).await?;
        }
        let answer = write.await;
        self.0.lock().written = answer.iter().flatten().map(Arc::downgrade).next().unwrap_or_default();
        answer
    }

    pub async fn hold(&self, object: Arc<Object>) -> Result<Arc<Object>, ApiError> {
        let read = self.begin_read(u64::MAX);
        read.charge(object.stored_bytes()).await?;
        self.keep(read, std::slice::from_ref(&object));
        Ok(object)
    }

    /// Fails as soon as the objects take more than `limit` bytes.
    pub async fn list(&self, client: &Client, what: &InformerSpec, limit: u64) -> Result<Vec<Arc<Object>>, ApiError> {
        let read = self.begin_read(limit);
        let objects = client.list_metered(&what.resource, &what.query, what.projection, Some(&read)).await?;
        self.keep(read, &objects);
        Ok(objects)
    }

    /// First gives back the memory of the objects that the call has dropped.
    fn begin_read(&self, limit: u64) -> Read {
        let Held { memory, objects, bytes, sweep_at, .. } = &mut *self.0.lock();
        let memory = memory.as_ref().and_then(Weak::upgrade);
        if *bytes > *sweep_at {
            let freed = objects.extract_if(.., |(object, _)| object.strong_count() == 0).map(|(_, size)| size).sum();
            memory.iter().for_each(|memory| memory.shrink(freed));
            *bytes -= freed;
            *sweep_at = *bytes * 2;
        }
        Read { memory, limit, charged: AtomicU64::new(0) }
    }

    fn keep(&self, read: Read, objects: &[Arc<Object>]) {
        let mut held = self.0.lock();
        held.objects.extend(objects.iter().map(|object| (Arc::downgrade(object), object.stored_bytes() as u64)));
        held.bytes += read.charged.swap(0, Ordering::Relaxed);
    }
}

/// One read in progress. If it fails, what it was charged goes back.
struct Read {
    memory: Option<Arc<dyn CallMemory>>,
    limit: u64,
    charged: AtomicU64,
}

#[async_trait]
impl Meter for Read {
    async fn charge(&self, bytes: usize) -> Result<(), ApiError> {
        let bytes = bytes as u64;
        if self.charged.load(Ordering::Relaxed) + bytes > self.limit {
            let limit = format_quantity(self.limit);
            let message = format!("a live list is larger than {limit} (limits.memory): narrow it, or read the cache");
            return Err(ApiError::new(reason::LIMIT_EXCEEDED, message));
        }
        if let Some(memory) = &self.memory {
            let refused = |cause| {
                ApiError::new(
                    reason::LIMIT_EXCEEDED,
                    format_args!("the call holds too many objects from the server: {cause}"),
                )
            };
            memory.grow(bytes).await.map_err(refused)?;
        }
        self.charged.fetch_add(bytes, Ordering::Relaxed);
        Ok(())
    }
}

impl Drop for Read {
    fn drop(&mut self) {
        self.memory.iter().for_each(|memory| memory.shrink(*self.charged.get_mut()));
    }
}
