//! The manifest's `config`.

use pintle_sdk::prelude::*;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    pub source_namespace: String,
    pub kinds: Vec<Kind>,
}

impl Default for Config {
    fn default() -> Self {
        let kinds = [
            ("", "ConfigMap"),
            ("", "Secret"),
            ("", "ResourceQuota"),
            ("", "LimitRange"),
            ("networking.k8s.io", "NetworkPolicy"),
            ("rbac.authorization.k8s.io", "Role"),
            ("rbac.authorization.k8s.io", "RoleBinding"),
        ];
        let kinds = kinds.map(|(group, kind)| Kind::new(group, "v1", kind)).into();
        Self { source_namespace: "platform".into(), kinds }
    }
}

impl Config {
    pub fn validate(&self) -> Result<()> {
        let invalid = |message: String| Err(Error::new("InvalidConfig", message));
        // Empty would mean every namespace, and let any tenant write to all the others.
        if self.source_namespace.is_empty() {
            return invalid("sourceNamespace must name a namespace".into());
        }
        for (index, kind) in self.kinds.iter().enumerate() {
            if self.kinds[..index].iter().any(|it| (&it.group, &it.kind) == (&kind.group, &kind.kind)) {
                return invalid(format!("kinds names {kind} twice"));
            }
        }
        Ok(())
    }
}
