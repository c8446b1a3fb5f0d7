//! Reading a lifecycle's source and references. Each read subscribes, also to an absent object.

use pintle_sdk::prelude::*;

use crate::api::{Address, LifecycleReference, LifecycleSpec};
use crate::kinds;
use crate::problem::{blocked, failed};
use crate::template::{Data, Template};

const NOT_FOUND: &str = "ReferenceResourceNotFound";

/// Adds each reference's address to `resolved`, up to and including the first that is missing.
pub fn read(cluster: &Cluster, spec: &LifecycleSpec, resolved: &mut Vec<Address>) -> Result<Data> {
    let source = &spec.source;
    let served = kinds::resolve(cluster, &source.group, &source.resource, std::slice::from_ref(&source.version));
    let Some(object) = get(cluster, &served.context("source")?.kind, source)? else {
        return Err(blocked("SourceResourceNotFound", format!("the source {source} does not exist")));
    };
    let mut data = Data::of(&object);
    for reference in &spec.references {
        let key = &reference.reference.key;
        let object = follow(cluster, reference, source, &data, resolved).context(format_args!("reference {key}"))?;
        data.add_reference(key, &object);
    }
    Ok(data)
}

fn follow(
    cluster: &Cluster,
    LifecycleReference { reference, version }: &LifecycleReference,
    source: &Address,
    data: &Data,
    resolved: &mut Vec<Address>,
) -> Result<Object> {
    let served = kinds::resolve(cluster, &reference.group, &reference.resource, std::slice::from_ref(version))?;
    let namespace = match Template::optional("namespaceTemplate", &reference.namespace_template)? {
        _ if !served.namespaced => String::new(),
        Some(template) => render_name(&template, data)?,
        None if !source.namespace.is_empty() => source.namespace.clone(),
        None => {
            let message =
                format!("namespaceTemplate is needed, since {} is namespaced and the source is not", served.kind);
            return Err(blocked("InvalidReference", message));
        }
    };
    let address = Address {
        group: reference.group.clone(),
        version: version.clone(),
        resource: reference.resource.clone(),
        namespace,
        name: render_name(&Template::required("nameTemplate", &reference.name_template)?, data)?,
    };
    resolved.push(address.clone());
    get(cluster, &served.kind, &address)?.ok_or_else(|| blocked(NOT_FOUND, format!("waiting for {address}")))
}

fn render_name(template: &Template, data: &Data) -> Result<String> {
    let (field, name) = (template.field(), template.render(data)?.trim().to_owned());
    if name.is_empty() {
        // Sources commonly come to name their Secret some time after their creation.
        return Err(blocked(NOT_FOUND, format!("{field} gives nothing yet")));
    }
    // Some kinds take nearly any name. What is none at all may be a Secret's data, so is not shown.
    let forbidden = |c: char| c.is_whitespace() || c.is_control() || "/%".contains(c);
    if name.len() > 253 || name.contains(forbidden) || name == "." || name == ".." {
        return Err(blocked("TemplateError", format!("{field} gives no valid name")));
    }
    Ok(name)
}

fn get(cluster: &Cluster, kind: &Kind, address: &Address) -> Result<Option<Object>> {
    let found = cluster.objects(kind).in_namespace(&address.namespace).get(&address.name);
    found.map_err(|error| failed("ReadFailed", error))
}
