//! The spec of a `NamespacedController`: a Controller's, with all that it names in its own namespace.

use serde_json::{Value, json};

use super::{
    ArtifactRef, ComponentSource, Flaw, Spec,
    validate::{is_label, is_subdomain, require},
};

impl Spec {
    /// Reads a NamespacedController's spec. Whatever names no namespace gets its own. Validate the result, and
    /// call [`Self::check_confined_to`].
    pub fn of_tenant(namespace: &str, mut spec: Value) -> Result<Self, Flaw> {
        require(is_label(namespace), "metadata.namespace", "a NamespacedController needs its namespace's name")?;
        require(spec.is_object(), "spec", "give a map")?;
        require(spec["serviceAccount"].is_null(), "spec.serviceAccount", "give serviceAccountName instead")?;
        let account = spec.as_object_mut().and_then(|spec| spec.remove("serviceAccountName"));
        let account = account.unwrap_or_else(|| "default".into());
        let is_name = account.as_str().is_some_and(is_subdomain);
        require(is_name, "spec.serviceAccountName", format_args!("{account} is not a ServiceAccount's name"))?;
        spec["serviceAccount"] = json!({"namespace": namespace, "name": account});

        let mut references = Vec::new();
        for (field, value) in spec.as_object_mut().into_iter().flatten() {
            match (field.as_str(), value) {
                ("reconciler", source) => references.extend(references_in(source)),
                ("predicates", Value::Array(sources)) => references.extend(sources.iter_mut().flat_map(references_in)),
                ("lease", lease) => references.push(lease),
                ("secrets", Value::Object(secrets)) => references.extend(secrets.values_mut()),
                _ => {}
            }
        }
        for reference in references.into_iter().filter_map(Value::as_object_mut) {
            reference.entry("namespace").or_insert_with(|| namespace.into());
        }
        let mut spec: Self = Flaw::unless_shaped(&spec).map_err(|flaw| flaw.within("spec"))?;
        for grant in spec.grants.0.iter_mut().filter(|grant| grant.namespaces.is_empty()) {
            grant.namespaces.push(namespace.into());
        }
        Ok(spec)
    }

    /// Refuses whatever would reach beyond a tenant's namespace.
    pub fn check_confined_to(&self, own: &str) -> Result<(), Flaw> {
        let within = |field: String, namespace: &str| {
            require(namespace == own, field, format_args!("a NamespacedController stays in its own namespace, {own}"))
        };
        let source = |field: String, source: &ComponentSource| match source {
            ComponentSource::File(_) => {
                Err(Flaw::new(field + ".file", "a NamespacedController has no files; use oci or configMap"))
            }
            ComponentSource::ConfigMap(entry) => within(field + ".configMap.namespace", &entry.namespace),
            ComponentSource::Oci(ArtifactRef { pull_secret: Some(it), .. }) => {
                within(field + ".pullSecret.namespace", &it.namespace)
            }
            ComponentSource::Oci(_) => Ok(()),
        };
        within("spec.serviceAccount".into(), self.service_account.as_ref().map_or("", |account| &account.namespace))?;
        require(self.clusters.is_empty(), "spec.clusters", "a NamespacedController has no other clusters")?;
        require(self.admission.is_empty(), "spec.admission", "a NamespacedController has no webhooks")?;
        require(self.conversion.is_empty(), "spec.conversion", "a NamespacedController has no webhooks")?;
        // Its caps are each host's, and its keys would fill a Lease that all controllers share.
        require(self.shards == 1, "spec.shards", "a NamespacedController has one shard")?;
        source("spec.reconciler".into(), &self.reconciler)?;
        for (index, predicate) in self.predicates.iter().enumerate() {
            predicate.source.iter().try_for_each(|it| source(format!("spec.predicates[{index}]"), it))?;
        }
        self.lease.iter().try_for_each(|lease| within("spec.lease.namespace".into(), &lease.namespace))?;
        for (name, entry) in &self.secrets {
            within(format!("spec.secrets.{name}.namespace"), &entry.namespace)?;
        }
        for (index, grant) in self.grants.0.iter().enumerate() {
            let other = grant.namespaces.iter().find(|namespace| *namespace != own).or(grant.namespaces.first());
            within(format!("spec.grants[{index}].namespaces"), other.map_or("", |namespace| namespace))?;
        }
        Ok(())
    }
}

fn references_in(source: &mut Value) -> impl Iterator<Item = &mut Value> {
    let fields = source.as_object_mut().into_iter().flatten();
    fields.filter(|(field, _)| matches!(field.as_str(), "configMap" | "pullSecret")).map(|(_, reference)| reference)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(changes: &str) -> Result<Spec, Flaw> {
        let mut spec = json!({"reconciler": {"configMap": {"name": "code", "key": "a"}}});
        spec.as_object_mut().unwrap().extend(serde_saphyr::from_str::<serde_json::Map<_, _>>(changes).unwrap());
        Spec::of_tenant("shop", spec).and_then(|spec| spec.check_confined_to("shop").map(|()| spec))
    }

    #[test]
    fn whatever_names_no_namespace_gets_the_tenants() {
        let spec = read(
            "predicates: [{oci: a.test/b, pullSecret: {name: pull}, kinds: [{group: '', kind: Pod}]}]
secrets: {token: {name: api, key: token}}
grants: [{apiGroups: [''], resources: [pods], verbs: [get]}]
config: {configMap: {name: untouched}}",
        );
        let spec = json!(spec.unwrap());
        assert_eq!(spec["serviceAccount"], json!({"namespace": "shop", "name": "default"}));
        for field in [
            "/reconciler/configMap/namespace",
            "/predicates/0/pullSecret/namespace",
            "/secrets/token/namespace",
            "/grants/0/namespaces/0",
        ] {
            assert_eq!(spec.pointer(field).unwrap(), "shop", "{field}");
        }
        assert_eq!(spec["config"], json!({"configMap": {"name": "untouched"}}));
    }

    #[test]
    fn each_way_out_of_the_namespace_is_refused_by_name() {
        for (changes, field) in [
            ("serviceAccount: {namespace: shop, name: a}", "serviceAccount"),
            ("serviceAccountName: 'kube-system:admin'", "serviceAccountName"),
            ("reconciler: {file: a.wasm}", "reconciler.file"),
            ("reconciler: {configMap: {namespace: bank, name: a, key: b}}", "reconciler.configMap.namespace"),
            ("reconciler: {oci: a.test/b, pullSecret: {namespace: bank, name: a}}", "reconciler.pullSecret.namespace"),
            ("predicates: [{file: a.wasm, kinds: []}]", "predicates[0].file"),
            ("secrets: {a: {namespace: bank, name: a, key: b}}", "secrets.a.namespace"),
            ("clusters: {hub: {secret: {namespace: shop, name: a, key: b}}}", "clusters"),
            ("admission: [{apiGroups: [a], resources: [b], operations: [CREATE], namespaces: [shop]}]", "admission"),
            ("conversion: [widgets.example.com]", "conversion"),
            ("shards: 2", "shards"),
            (
                "grants: [{apiGroups: [a], resources: [b], verbs: [c], namespaces: [shop, bank]}]",
                "grants[0].namespaces",
            ),
        ] {
            assert_eq!(read(changes).unwrap_err().field, format!("spec.{field}"));
        }
    }
}
