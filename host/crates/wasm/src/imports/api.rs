//! `pintle:plugin/api`

use std::sync::Arc;

use pintle_core::{
    ApiError, Object,
    request::{self, Notice, Verb, Write},
};
use smol_str::SmolStr;
use wasmtime::format_err;

use super::{Answer, ObjectHandle};
use crate::{
    bindings::api::{EventType, Host, KindRef, PatchType, Target},
    call::CallPhase,
    state::StoreData,
};

impl Host for StoreData {
    async fn get(&mut self, target: Target, options: String) -> Answer<Option<ObjectHandle>> {
        let cluster = SmolStr::new(&target.kind.cluster);
        let found =
            async { self.api(CallPhase::Filter)?.live_get(target.into(), request::options(&options)?).await }.await;
        self.answer_one(&cluster, found)
    }

    async fn list_objects(&mut self, kind: KindRef, namespace: String, options: String) -> Answer<Vec<ObjectHandle>> {
        let cluster = SmolStr::new(&kind.cluster);
        let listed = async {
            self.api(CallPhase::Filter)?.live_list(kind.into(), &namespace, request::options(&options)?).await
        }
        .await;
        self.answer_list(&cluster, listed)
    }

    async fn create(&mut self, target: Target, body: String, options: String) -> Answer<ObjectHandle> {
        self.store(Verb::Create, target, body, &options).await
    }

    async fn update(&mut self, target: Target, body: String, options: String) -> Answer<ObjectHandle> {
        self.store(Verb::Update, target, body, &options).await
    }

    async fn apply(&mut self, target: Target, body: String, options: String) -> Answer<ObjectHandle> {
        self.store(Verb::Apply, target, body, &options).await
    }

    async fn patch(
        &mut self,
        target: Target,
        patch_type: PatchType,
        body: String,
        options: String,
    ) -> Answer<ObjectHandle> {
        let verb = match patch_type {
            PatchType::Merge => Verb::MergePatch,
            PatchType::JsonPatch => Verb::JsonPatch,
            PatchType::Strategic => Verb::StrategicPatch,
        };
        self.store(verb, target, body, &options).await
    }

    async fn delete(&mut self, target: Target, options: String) -> Answer<()> {
        let deleted = self.write(Verb::Delete, target, String::new(), &options).await;
        self.answer(deleted, |_, _| Ok(()))
    }

    async fn record_event(
        &mut self,
        regarding: Target,
        uid: String,
        event_type: EventType,
        reason: String,
        message: String,
    ) -> Answer<()> {
        self.record_event_with(regarding, uid, event_type, reason, message, String::new()).await
    }

    async fn record_event_with(
        &mut self,
        regarding: Target,
        uid: String,
        event_type: EventType,
        reason: String,
        message: String,
        options: String,
    ) -> Answer<()> {
        let (regarding, warning) = (regarding.into(), event_type == EventType::Warning);
        let notice =
            request::options(&options).map(|options| Notice { regarding, uid, warning, reason, message, options });
        let recorded = async { self.api(CallPhase::Reconcile)?.record_event(notice?).await }.await;
        self.answer(recorded, |_, ()| Ok(()))
    }
}

impl StoreData {
    async fn write(
        &mut self,
        verb: Verb,
        target: Target,
        body: String,
        options: &str,
    ) -> Result<Option<Arc<Object>>, ApiError> {
        let api = self.api(CallPhase::Reconcile)?;
        api.write(Write { verb, target: target.into(), body, options: request::options(options)? }).await
    }

    /// A write that answers with the stored object.
    async fn store(&mut self, verb: Verb, target: Target, body: String, options: &str) -> Answer<ObjectHandle> {
        let cluster = SmolStr::new(&target.kind.cluster);
        let stored = self.write(verb, target, body, options).await;
        stored.iter().flatten().for_each(|object| self.call().note_write(object));
        self.answer(stored, |handles, object| {
            handles.add_object(&cluster, object.ok_or_else(|| format_err!("{verb:?} gave no object"))?)
        })
    }
}
