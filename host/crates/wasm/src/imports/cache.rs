//! `pintle:plugin/cache`

use pintle_core::{
    ApiError,
    request::{self, ReadOptions, Target},
};
use smol_str::SmolStr;
use wasmtime::{Result, component::Resource};

use super::{Answer, ObjectHandle};
use crate::{
    bindings::cache::{Event, Host, HostServedKind, KindRef, ServedKind},
    call::CallPhase,
    state::StoreData,
};

impl StoreData {
    /// Only what a reconcile looks at in a read that subscribes is worth tracking.
    fn read_options(&mut self, json: &str) -> Result<ReadOptions, ApiError> {
        let options: ReadOptions = request::options(json)?;
        let subscribes =
            self.call().phase == CallPhase::Reconcile && !options.unsubscribed && options.unseen_by.is_none();
        Ok(ReadOptions { tracked: self.handles.next_read().filter(|_| subscribes), ..options })
    }
}

impl Host for StoreData {
    async fn get(
        &mut self,
        kind: KindRef,
        namespace: String,
        name: String,
        options: String,
    ) -> Answer<Option<ObjectHandle>> {
        let target = Target::named(kind.into(), &namespace, &name);
        let cluster = target.kind.cluster.clone();
        let options = self.read_options(&options);
        let is_tracked = options.as_ref().is_ok_and(|options| options.tracked.is_some());
        let found = async { self.api(CallPhase::Filter)?.cached_get(target, options?).await }.await;
        self.answer(found, |handles, found| Ok(handles.add_read(&cluster, Vec::from_iter(found), is_tracked)?.pop()))
    }

    async fn list_objects(&mut self, kind: KindRef, namespace: String, options: String) -> Answer<Vec<ObjectHandle>> {
        let (cluster, options) = (SmolStr::new(&kind.cluster), self.read_options(&options));
        let is_tracked = options.as_ref().is_ok_and(|options| options.tracked.is_some());
        let listed = async { self.api(CallPhase::Filter)?.cached_list(kind.into(), &namespace, options?).await }.await;
        self.answer(self.fitting(listed), |handles, objects| handles.add_read(&cluster, objects, is_tracked))
    }

    fn changes(&mut self) -> Result<Option<Vec<Event>>> {
        let changes = self.api(CallPhase::Reconcile).ok().and_then(|api| api.changes());
        changes.map(|all| all.iter().map(|(cluster, event)| self.lend_event(cluster, event)).collect()).transpose()
    }

    fn discard_changes(&mut self) -> Result<()> {
        self.api(CallPhase::Reconcile).iter().for_each(|api| api.discard_changes());
        Ok(())
    }

    async fn confirm(&mut self) -> Answer<bool> {
        let confirmed = async {
            let (api, _pause) = (self.api(CallPhase::Reconcile)?, self.call().pause_clock());
            api.confirm().await
        }
        .await;
        self.answer(confirmed, |_, confirmed| Ok(confirmed))
    }

    fn kinds(&mut self, cluster: String, group: Option<String>) -> Answer<Vec<Resource<ServedKind>>> {
        let kinds = self.api(CallPhase::Filter).and_then(|api| api.kinds(&cluster, group.as_deref()));
        self.answer(kinds, |handles, kinds| kinds.into_iter().map(|kind| handles.add_kind(kind)).collect())
    }

    fn stale_groups(&mut self, cluster: String) -> Answer<Vec<String>> {
        let groups = self.api(CallPhase::Filter).and_then(|api| api.stale_groups(&cluster));
        self.answer(groups, |_, groups| Ok(groups))
    }
}

impl HostServedKind for StoreData {
    fn group(&mut self, handle: Resource<ServedKind>) -> Result<String> {
        Ok(self.handles.kind(&handle)?.served.preferred().group.to_string())
    }

    fn kind(&mut self, handle: Resource<ServedKind>) -> Result<String> {
        Ok(self.handles.kind(&handle)?.served.preferred().kind.to_string())
    }

    fn plural(&mut self, handle: Resource<ServedKind>) -> Result<String> {
        Ok(self.handles.kind(&handle)?.served.preferred().plural.to_string())
    }

    fn namespaced(&mut self, handle: Resource<ServedKind>) -> Result<bool> {
        Ok(self.handles.kind(&handle)?.served.preferred().namespaced)
    }

    fn versions(&mut self, handle: Resource<ServedKind>) -> Result<Vec<String>> {
        Ok(self.handles.kind(&handle)?.served.versions.iter().map(|resource| resource.version.to_string()).collect())
    }

    fn verbs(&mut self, handle: Resource<ServedKind>) -> Result<Vec<String>> {
        Ok(self.handles.kind(&handle)?.served.verbs.iter().map(SmolStr::to_string).collect())
    }

    fn crd_labels(&mut self, handle: Resource<ServedKind>) -> Result<Option<Vec<(String, String)>>> {
        Ok(self.handles.kind(&handle)?.served.crd_labels.clone().map(Vec::from_iter))
    }

    fn stale(&mut self, handle: Resource<ServedKind>) -> Result<bool> {
        Ok(self.handles.kind(&handle)?.served.stale)
    }

    fn granted(&mut self, handle: Resource<ServedKind>) -> Result<bool> {
        Ok(self.handles.kind(&handle)?.granted)
    }

    fn forbidden(&mut self, handle: Resource<ServedKind>) -> Result<bool> {
        Ok(self.handles.kind(&handle)?.forbidden)
    }

    fn synced(&mut self, handle: Resource<ServedKind>) -> Result<bool> {
        Ok(self.handles.kind(&handle)?.synced)
    }

    fn drop(&mut self, handle: Resource<ServedKind>) -> Result<()> {
        self.handles.release(handle)
    }
}
