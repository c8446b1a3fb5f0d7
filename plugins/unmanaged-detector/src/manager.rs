//! Whether a manager serves a namespace.

use pintle_sdk::Query;
use pintle_sdk::k8s_openapi::api::apps::v1::StatefulSet;
use pintle_sdk::prelude::*;

use crate::config::Config;

const GROUP: &str = "core.cnrm.cloud.google.com";

pub fn config_connectors() -> Kind {
    Kind::new(GROUP, "", "ConfigConnector")
}

pub fn contexts() -> Kind {
    Kind::new(GROUP, "", "ConfigConnectorContext")
}

pub enum Manager {
    Found,
    Missing,
    /// None was found, and the manifest does not grant a read that might have led to one.
    Unknown(Error),
}

/// The search for one namespace's manager.
pub struct Search<'a> {
    cluster: &'a Cluster,
    config: &'a Config,
    live: bool,
    not_granted: Option<Error>,
}

impl<'a> Search<'a> {
    pub fn cached(cluster: &'a Cluster, config: &'a Config) -> Self {
        Self { cluster, config, live: false, not_granted: None }
    }

    pub fn live(cluster: &'a Cluster, config: &'a Config) -> Self {
        Self { live: true, ..Self::cached(cluster, config) }
    }

    pub fn find(mut self, namespace: &str) -> Result<Manager> {
        // In cluster mode, one manager serves every namespace.
        if self.setting(&config_connectors(), "", "/spec/mode")?.as_deref() == Some("cluster") {
            return Ok(Manager::Found);
        }
        let home = self.setting(&contexts(), namespace, "/spec/managerNamespace")?;
        let home = home.as_deref().unwrap_or(&self.config.operator_namespace);
        let managers = self.query(&Kind::of::<StatefulSet>(), home).labels(&self.config.operator_selector(namespace)?);
        if self.if_granted(managers.metadata_only().list())?.is_some_and(|found| !found.is_empty()) {
            return Ok(Manager::Found);
        }
        Ok(self.not_granted.map_or(Manager::Missing, Manager::Unknown))
    }

    /// A field of the one object of this kind that Config Connector obeys. Its CRD may be absent.
    fn setting(&mut self, kind: &Kind, namespace: &str, pointer: &str) -> Result<Option<String>> {
        if !self.config.follow_config_connector
            || self.cluster.kinds_in(GROUP)?.iter().all(|it| !kind.matches(&it.kind))
        {
            return Ok(None);
        }
        let name = format!("{}.{GROUP}", kind.kind.to_lowercase());
        let Some(object) = self.if_granted(self.query(kind, namespace).get(&name))?.flatten() else {
            return Ok(None);
        };
        Ok(object.field::<String>(pointer)?.filter(|value| !value.is_empty()))
    }

    fn query(&self, kind: &Kind, namespace: &str) -> Query<Object> {
        let query = self.cluster.objects(kind).in_namespace(namespace);
        if self.live { query.live() } else { query }
    }

    fn if_granted<T>(&mut self, read: Result<T>) -> Result<Option<T>> {
        match read {
            Err(error) if error.is("NotGranted") => {
                self.not_granted.get_or_insert(error);
                Ok(None)
            }
            read => read.map(Some),
        }
    }
}
