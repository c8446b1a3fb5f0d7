//! All that can be checked of a policy without looking at a source.

use pintle_sdk::prelude::*;

use crate::api::{Address, LifecycleReference, LifecycleSpec, PolicyReference, PolicySpec};
use crate::kinds;
use crate::problem::blocked;
use crate::template::Template;

pub struct Valid {
    pub source_kind: Kind,
    pub selector: Option<Template>,
    pub name: Template,
    /// What all of its lifecycles share: everything but the source's namespace and name.
    pub lifecycle: LifecycleSpec,
    /// A message for each field that has no effect.
    pub ignored: Vec<String>,
}

/// Templates come first, so that a mistake in one shows while a CRD is still awaited.
pub fn validate(cluster: &Cluster, spec: &PolicySpec) -> Result<Valid> {
    let PolicySpec { source, .. } = spec;
    let selector = Template::optional("source.selectorTemplate", &source.selector_template)?;
    let name = Template::required("nameTemplate", &spec.name_template)?;
    Template::required("template", &spec.template)?;
    Template::required("creationCondition", &spec.creation_condition)?;
    for (index, PolicyReference { reference, .. }) in spec.references.iter().enumerate() {
        let key = &reference.key;
        if key.is_empty() || spec.references[..index].iter().any(|it| it.reference.key == *key) {
            let message = format!("references[{index}] needs a key of its own, not {key:?}");
            return Err(blocked("InvalidReference", message));
        }
        Template::optional("namespaceTemplate", &reference.namespace_template)
            .and(Template::required("nameTemplate", &reference.name_template))
            .context(format_args!("reference {key}"))?;
    }

    let served = kinds::resolve(cluster, &source.group, &source.resource, &source.versions);
    let source_kind = served.context("source")?.kind;
    let (mut references, mut ignored) = (Vec::new(), Vec::new());
    for PolicyReference { reference, versions } in &spec.references {
        let key = &reference.key;
        let served = kinds::resolve(cluster, &reference.group, &reference.resource, versions)
            .context(format_args!("reference {key}"))?;
        if !served.namespaced && !reference.namespace_template.is_empty() {
            ignored.push(format!(
                "reference {key}: namespaceTemplate has no effect, since {} is cluster-scoped",
                served.kind
            ));
        }
        references.push(LifecycleReference { reference: reference.clone(), version: served.kind.version });
    }

    let lifecycle = LifecycleSpec {
        source: Address {
            group: source.group.clone(),
            version: source_kind.version.clone(),
            resource: source.resource.clone(),
            ..Address::default()
        },
        references,
        template: spec.template.clone(),
        creation_condition: spec.creation_condition.clone(),
    };
    Ok(Valid { source_kind, selector, name, lifecycle, ignored })
}
