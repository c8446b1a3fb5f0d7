//! The work on Widgets.

use std::collections::BTreeMap;

use k8s_openapi::{NamespaceResourceScope, api::core::v1::ConfigMap};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
    runtime::{
        Controller,
        reflector::{ObjectRef, Store},
    },
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{cache, run};

#[derive(Clone, Debug, Deserialize)]
struct Widget {
    metadata: ObjectMeta,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Debug, Deserialize)]
struct Spec {
    image: String,
    replicas: i64,
    #[serde(rename = "selector")]
    _selector: BTreeMap<String, String>,
    env: Vec<Variable>,
}

#[derive(Clone, Debug, Deserialize)]
struct Variable {
    name: String,
    value: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    config_map: String,
}

impl k8s_openapi::Resource for Widget {
    const API_VERSION: &str = "bench.pintle.dev/v1";
    const GROUP: &str = "bench.pintle.dev";
    const KIND: &str = "Widget";
    const VERSION: &str = "v1";
    const URL_PATH_SEGMENT: &str = "widgets";
    type Scope = NamespaceResourceScope;
}

impl k8s_openapi::Metadata for Widget {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

pub async fn read(client: Client, namespace: &str) {
    let (store, changes) = cache(Api::<Widget>::namespaced(client, namespace));
    run(Controller::for_stream(changes, store), async |_| Ok(())).await;
}

pub async fn converge(client: Client, namespace: &str) {
    let (widgets, config_maps) = (Api::namespaced(client.clone(), namespace), Api::namespaced(client, namespace));
    let ((store, changes), (children, child_changes)) = (cache(widgets.clone()), cache(config_maps.clone()));
    let writer = Writer { widgets, config_maps, children };
    let writer: &'static Writer = Box::leak(Box::new(writer));
    let controller = Controller::for_stream(changes, store).owns_stream(child_changes);
    run(controller, move |widget| async move { writer.converge(&widget).await }).await;
}

struct Writer {
    widgets: Api<Widget>,
    config_maps: Api<ConfigMap>,
    children: Store<ConfigMap>,
}

impl Writer {
    async fn converge(&self, widget: &Widget) -> kube::Result<()> {
        let (name, Spec { image, replicas, env, .. }) = (widget.name_any(), &widget.spec);
        let fixed = [("image".into(), image.clone()), ("replicas".into(), replicas.to_string())];
        let data = env.iter().map(|variable| (variable.name.clone(), variable.value.clone())).chain(fixed).collect();
        let metadata = ObjectMeta {
            name: Some(name.clone()),
            namespace: widget.namespace(),
            owner_references: widget.controller_owner_ref(&()).map(|owner| vec![owner]),
            ..ObjectMeta::default()
        };
        let child = ConfigMap { metadata, data: Some(data), ..ConfigMap::default() };
        if self.children.get(&ObjectRef::from_obj(&child)).is_none_or(|found| found.data != child.data) {
            self.config_maps.patch(&name, &PatchParams::apply("kube-peer").force(), &Patch::Apply(&child)).await?;
        }
        let status = Status { observed_generation: widget.metadata.generation.unwrap_or(0), config_map: name.clone() };
        if widget.status != status {
            let patch = Patch::Merge(json!({ "status": status }));
            self.widgets.patch_status(&name, &PatchParams::default(), &patch).await?;
        }
        Ok(())
    }
}
