//! Admission and conversion.

use super::stage::{NAME, Stage};
use crate::{rig::*, webhooks};

pub fn hooks_default_validate_and_convert_with_no_reconciler(guest: Component) {
    let (cluster, api) = (webhooks::cluster(), webhooks::cluster().new_namespace());
    let (host, crd) = (webhooks::serving(&cluster, &api), api.apply(webhooks::gadgets(&api)));
    host.write("guest.wasm", guest);
    let (stage, group) = (Stage { api: api.clone(), host: host.start() }, crd["spec"]["group"].as_str().unwrap());
    stage.write(|spec| {
        spec["config"]["hooks"] = json!(group);
        spec["admission"] =
            json!([{"apiGroups": [group], "resources": ["gadgets"], "operations": ["*"], "mutate": true}]);
        spec["conversion"] = json!([crd["metadata"]["name"]]);
    });
    stage.host.wait_until_ready(NAME);
    let gadget = |version: &str, spec: &str| json!({"apiVersion": format!("{group}/{version}"), "kind": "Gadget", "metadata": {"name": "a"}, "spec": yaml(spec)});

    eventually(|| {
        let (answer, warnings) = api.rehearse(gadget("v2", "{}"));
        assert_eq!(answer.unwrap()["spec"]["replicas"], 1);
        assert_eq!(warnings, ["CREATE by admin: 0 to 1, dry run true", "write: NotAllowed"]);
    });
    assert!(!api.exists("ConfigMap", "by-hook"));

    let needy = || api.rehearse(gadget("v1", "{size: 2, needs: permit}")).0;
    let refusal = needy().unwrap_err();
    assert_eq!(refusal["code"], 403);
    assert_contains(refusal["message"].clone(), &["there is no permit"]);
    api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "permit"}}));
    assert_eq!(eventually(|| needy().unwrap())["spec"], yaml("{size: 2, needs: permit}"));
    let failure = api.rehearse(gadget("v2", "needs: panic")).0.unwrap_err();
    assert_contains(failure["message"].clone(), &["the plugin guest could not validate"]);

    api.apply(gadget("v1", "{size: 2, needs: permit}"));
    let kind = format!("Gadget.{group}");
    assert_eq!(api.get(&kind, "a")["spec"], yaml("{replicas: 2, needs: permit}"));
    let last_call = || stage.host.ask(&["explain", &kind, "a", "-n", &api.namespace]).success();
    api.patch(&kind, "a", yaml("spec: {replicas: 5}"));
    assert_contains(last_call(), &["UPDATE by admin: 2 to 5, dry run false"]);
    api.delete(&kind, "a");
    assert_contains(last_call(), &["DELETE by admin: 5 to 0, dry run false"]);
}
