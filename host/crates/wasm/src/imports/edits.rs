//! `pintle:plugin/edits`

use std::sync::Arc;

use pintle_core::{ApiError, Object, request};
use pintle_runtime::{
    api::{self, EnsureRequest, HostApi, Task, TaskResult},
    apply::body::parse,
    edits::{self, Subject},
};
use smol_str::SmolStr;

use super::{Answer, ObjectHandle};
use crate::{
    bindings::edits::{
        Ensured, Host, Target, {self as contract},
    },
    call::CallPhase,
    state::StoreData,
};

type Edited = Answer<Option<ObjectHandle>>;

impl Host for StoreData {
    async fn set_status(&mut self, subject: contract::Subject, status: String) -> Edited {
        let (cluster, begun) = self.begin_edit(subject);
        let edit = async {
            let (api, subject) = begun?;
            edits::set_status(&*api, &subject, &parse(&status)?).await
        };
        self.end_edit(&cluster, edit.await)
    }

    async fn set_conditions(&mut self, subject: contract::Subject, conditions: String) -> Edited {
        let (cluster, begun) = self.begin_edit(subject);
        let edit = async {
            let (api, subject) = begun?;
            edits::set_conditions(&*api, &subject, &parse(&conditions)?).await
        };
        self.end_edit(&cluster, edit.await)
    }

    async fn add_finalizer(&mut self, subject: contract::Subject, name: String) -> Edited {
        let (cluster, begun) = self.begin_edit(subject);
        let edit = async {
            let (api, subject) = begun?;
            edits::add_finalizer(&*api, &subject, &name).await
        };
        self.end_edit(&cluster, edit.await)
    }

    async fn remove_finalizer(&mut self, subject: contract::Subject, name: String) -> Edited {
        let (cluster, begun) = self.begin_edit(subject);
        let edit = async {
            let (api, subject) = begun?;
            edits::remove_finalizer(&*api, &subject, &name).await
        };
        self.end_edit(&cluster, edit.await)
    }

    async fn ensure(&mut self, target: Target, body: String, options: String) -> Answer<Ensured> {
        let cluster = SmolStr::new(&target.kind.cluster);
        let ensured = async {
            let api = self.api(CallPhase::Reconcile)?;
            let request =
                EnsureRequest { target: target.into(), body: parse(&body)?, options: request::options(&options)? };
            api.begin_task(Task::Ensure(&request));
            let ensured = edits::ensure(&*api, &self.settings.controller_name, &request).await;
            api.end_task(ensured.as_ref().map(TaskResult::Ensured));
            ensured
        }
        .await;
        if let Ok(api::Ensured { object: Some(object), written: true, .. }) = &ensured {
            self.call().note_write(object);
        }
        self.answer(ensured, |handles, api::Ensured { object, written, differences }| {
            let object = object.map(|object| handles.add_object(&cluster, object)).transpose()?;
            Ok(Ensured { object, written, differences })
        })
    }
}

type Begun = Result<(Arc<dyn HostApi>, Subject), ApiError>;

impl StoreData {
    /// Also gives the name of the subject's cluster.
    fn begin_edit(&mut self, contract::Subject { target, uid, known }: contract::Subject) -> (SmolStr, Begun) {
        let cluster = SmolStr::new(&target.kind.cluster);
        let begun = self.api(CallPhase::Reconcile).and_then(|api| {
            if !target.subresource.is_empty() {
                return Err(ApiError::invalid("the subject of an edit takes no subresource"));
            }
            let known = known.filter(|_| !self.call().has_written(&uid)).as_deref().map(parse).transpose()?;
            Ok((api, Subject { target: target.into(), uid, known }))
        });
        (cluster, begun)
    }

    fn end_edit(&mut self, cluster: &SmolStr, edited: Result<Option<Arc<Object>>, ApiError>) -> Edited {
        edited.iter().flatten().for_each(|object| self.call().note_write(object));
        self.answer_one(cluster, edited)
    }
}
