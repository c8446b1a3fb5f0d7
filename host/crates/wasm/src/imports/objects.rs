//! `pintle:plugin/objects`

use pintle_core::{Object, pointer};
use pintle_runtime::keys::Look;
use wasmtime::{Result, component::Resource};

use super::ObjectHandle;
use crate::{
    bindings::objects::{Error, Host, HostError, HostObject, KindRef, OwnerReference},
    state::StoreData,
};

impl Host for StoreData {}

impl StoreData {
    fn object(&mut self, handle: &ObjectHandle, look: Look<'_>) -> Result<&Object> {
        Ok(self.handles.object(handle, look)?.1)
    }
}

impl HostObject for StoreData {
    fn kind(&mut self, handle: ObjectHandle) -> Result<KindRef> {
        let (cluster, object) = self.handles.object(&handle, Look::Identity)?;
        let resource = object.resource();
        let [cluster, group, version, kind] =
            [cluster, &resource.group, &resource.version, &resource.kind].map(ToString::to_string);
        Ok(KindRef { cluster, group, version, kind })
    }

    fn name(&mut self, handle: ObjectHandle) -> Result<String> {
        Ok(self.object(&handle, Look::Identity)?.name().into())
    }

    fn namespace(&mut self, handle: ObjectHandle) -> Result<String> {
        Ok(self.object(&handle, Look::Identity)?.namespace().into())
    }

    fn uid(&mut self, handle: ObjectHandle) -> Result<String> {
        Ok(self.object(&handle, Look::Identity)?.uid().into())
    }

    fn generation(&mut self, handle: ObjectHandle) -> Result<i64> {
        Ok(self.object(&handle, Look::Field("/metadata/generation"))?.generation())
    }

    /// It changes whenever anything does.
    fn resource_version(&mut self, handle: ObjectHandle) -> Result<String> {
        Ok(self.object(&handle, Look::Whole)?.resource_version().into())
    }

    fn label(&mut self, handle: ObjectHandle, key: String) -> Result<Option<String>> {
        Ok(self.object(&handle, Look::Label(&key))?.label(&key).map(String::from))
    }

    fn labels(&mut self, handle: ObjectHandle) -> Result<Vec<(String, String)>> {
        Ok(self
            .object(&handle, Look::Field("/metadata/labels"))?
            .labels()
            .map(|(key, value)| (key.into(), value.into()))
            .collect())
    }

    fn annotation(&mut self, handle: ObjectHandle, key: String) -> Result<Option<String>> {
        Ok(self.handles.details(&handle, Look::Annotation(&key))?.annotations.get(&key).cloned())
    }

    fn annotations(&mut self, handle: ObjectHandle) -> Result<Vec<(String, String)>> {
        Ok(self
            .handles
            .details(&handle, Look::Field("/metadata/annotations"))?
            .annotations
            .clone()
            .into_iter()
            .collect())
    }

    fn owners(&mut self, handle: ObjectHandle) -> Result<Vec<OwnerReference>> {
        let owners = self.handles.details(&handle, Look::Field("/metadata/ownerReferences"))?.owners.iter().cloned();
        Ok(owners
            .map(|owner| OwnerReference {
                controller: owner.is_controller(),
                api_version: owner.api_version,
                kind: owner.kind,
                name: owner.name,
                uid: owner.uid,
            })
            .collect())
    }

    fn finalizers(&mut self, handle: ObjectHandle) -> Result<Vec<String>> {
        Ok(self.handles.details(&handle, Look::Field("/metadata/finalizers"))?.finalizers.clone())
    }

    fn deleting(&mut self, handle: ObjectHandle) -> Result<bool> {
        Ok(self.object(&handle, Look::Field("/metadata/deletionTimestamp"))?.is_deleting())
    }

    fn field(&mut self, handle: ObjectHandle, path: String) -> Result<Option<String>> {
        Ok(pointer(self.handles.json(&handle, Look::Field(&path))?, &path).map(String::from))
    }

    fn to_json(&mut self, handle: ObjectHandle) -> Result<String> {
        Ok(self.object(&handle, Look::Whole)?.json().into_owned())
    }

    fn drop(&mut self, handle: ObjectHandle) -> Result<()> {
        self.handles.release(handle)
    }
}

impl HostError for StoreData {
    fn code(&mut self, handle: Resource<Error>) -> Result<u16> {
        Ok(self.handles.error(&handle)?.code)
    }

    fn reason(&mut self, handle: Resource<Error>) -> Result<String> {
        Ok(self.handles.error(&handle)?.reason.to_string())
    }

    fn message(&mut self, handle: Resource<Error>) -> Result<String> {
        Ok(self.handles.error(&handle)?.message.clone())
    }

    fn retry_after_ms(&mut self, handle: Resource<Error>) -> Result<Option<u64>> {
        Ok(self.handles.error(&handle)?.retry_after.map(|delay| delay.as_millis() as u64))
    }

    fn details(&mut self, handle: Resource<Error>) -> Result<Option<String>> {
        Ok(self.handles.error(&handle)?.details.as_deref().map(String::from))
    }

    fn drop(&mut self, handle: Resource<Error>) -> Result<()> {
        self.handles.release(handle)
    }
}
