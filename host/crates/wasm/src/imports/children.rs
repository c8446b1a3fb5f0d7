//! `pintle:plugin/children`

use pintle_core::{ApiError, Key, request};
use pintle_runtime::{
    api::{self, ChildState, SyncRequest, Task, TaskResult, Wanted},
    children,
};

use super::Answer;
use crate::{
    bindings::{
        children::{Child, Entry, Host, Owner},
        objects,
    },
    call::CallPhase,
    handles::Handles,
    limits::{Limit, MAX_HANDLES, check_key_bytes},
    state::StoreData,
};

impl Host for StoreData {
    async fn sync(
        &mut self,
        owner: Owner,
        wanted: Vec<Child>,
        keep: Vec<objects::Key>,
        options: String,
    ) -> Answer<Vec<Entry>> {
        let synced = async {
            let api = self.api(CallPhase::Reconcile)?;
            let request = self.sync_request(owner, wanted, keep, &options)?;
            let (description, _pause) = (self.call().description.clone(), self.call().pause_clock());
            let caller = self.settings.caller(&*api, &description);
            api.begin_task(Task::Sync(&request));
            let synced = children::sync(caller, &request).await;
            api.end_task(synced.as_deref().map(TaskResult::Synced));

            let call = self.call();
            call.synced.extend(request.options.namespaces.is_none().then_some(request.owner.key));
            for entry in synced.iter().flatten() {
                if let ChildState::Written(child) = &entry.state {
                    call.note_write(child);
                }
            }
            synced
        }
        .await;
        self.answer(synced, |handles, entries| entries.iter().map(|entry| lend(handles, entry)).collect())
    }

    async fn clean_up(&mut self, owner: objects::Key) -> Answer<()> {
        let cleaned = async {
            let (api, owner) = (self.api(CallPhase::Reconcile)?, Key::try_from(owner)?);
            let call = self.call();
            let (description, has_synced, _pause) =
                (call.description.clone(), call.synced.contains(&owner), call.pause_clock());
            let caller = self.settings.caller(&*api, &description);
            api.begin_task(Task::CleanUp(&owner));
            let cleaned = children::clean_up(caller, &owner, has_synced).await;
            api.end_task(cleaned.as_ref().map(|()| TaskResult::CleanedUp));
            cleaned
        }
        .await;
        self.answer(cleaned, |_, ()| Ok(()))
    }
}

impl StoreData {
    fn sync_request(
        &self,
        Owner { key, version, uid, deleting }: Owner,
        wanted: Vec<Child>,
        keep: Vec<objects::Key>,
        options: &str,
    ) -> Result<SyncRequest, ApiError> {
        let count: usize = wanted.iter().map(|child| child.namespaces.len()).sum();
        if count >= self.handles.room() {
            let message = format_args!("{count} children would go over the limit of {MAX_HANDLES} handles in one call");
            return Err(self.settings.usage.breaches.refuse(Limit::Handles, message));
        }
        let wanted = wanted.into_iter().map(|Child { kind, namespaces, name, body, options }| {
            let longest = namespaces.iter().map(String::len).max().unwrap_or(0);
            let names = [&kind.cluster, &kind.group, &kind.version, &kind.kind, &name];
            check_key_bytes(names.map(String::len).iter().sum::<usize>() + longest)?;
            let namespaces = namespaces.into_iter().map(Into::into).collect();
            Ok(Wanted { kind: kind.into(), namespaces, name: name.into(), body, options: request::options(&options)? })
        });
        Ok(SyncRequest {
            owner: api::Owner { key: key.try_into()?, version: version.into(), uid, deleting },
            wanted: wanted.collect::<Result<_, ApiError>>()?,
            keep: keep.into_iter().map(Key::try_from).collect::<Result<_, _>>()?,
            options: request::options(options)?,
        })
    }
}

fn lend(handles: &mut Handles, api::ChildEntry { key, state }: &api::ChildEntry) -> wasmtime::Result<Entry> {
    let (state, object, error) = state.parts();
    Ok(Entry {
        key: key.into(),
        state: state.into(),
        object: object.map(|object| handles.add_object(&key.cluster, object.clone())).transpose()?,
        error: error.map(|error| handles.add_error(error.clone())).transpose()?,
    })
}
