//! Whether an applied object is ready for use.

use fleet_api::work;
use pintle_sdk::Condition;
use pintle_sdk::serde_json::Value;

#[derive(Debug, PartialEq)]
pub enum Availability {
    Available,
    /// What its status says is missing.
    Lacks(&'static str),
    /// Nothing in it tells whether it works.
    NotTrackable,
}

impl Availability {
    pub fn of(object: &Value) -> Self {
        let (kind, spec, status) = (work::kind_of(object), &object["spec"], &object["status"]);
        let count = |value: &Value| value.as_i64().unwrap_or(0);
        let replicas = spec["replicas"].as_i64().unwrap_or(1);
        let rollout = |wanted: i64, available: &str, updated: &str| {
            let strategy = &spec["updateStrategy"];
            let held_back =
                if strategy["type"] == "OnDelete" { wanted } else { count(&strategy["rollingUpdate"]["partition"]) };
            if count(&status["observedGeneration"]) < count(&object["metadata"]["generation"]).max(1) {
                Some("Its controller has not seen this generation")
            } else if count(&status[updated]) < wanted - held_back || count(&status["replicas"]) > wanted {
                Some("Not every Pod is up to date")
            } else {
                (count(&status[available]) < wanted).then_some("Not every Pod is available")
            }
        };
        let lack = match (kind.group.as_str(), kind.kind.as_str()) {
            ("apps", "Deployment" | "StatefulSet") => rollout(replicas, "availableReplicas", "updatedReplicas"),
            ("apps", "DaemonSet") => {
                rollout(count(&status["desiredNumberScheduled"]), "numberAvailable", "updatedNumberScheduled")
            }
            ("", "Service") => match spec["type"].as_str() {
                Some("ExternalName") => None,
                Some("LoadBalancer") => {
                    status["loadBalancer"]["ingress"][0].is_null().then_some("It has no load balancer")
                }
                _ => spec["clusterIP"].as_str().is_none_or(str::is_empty).then_some("It has no cluster IP"),
            },
            ("apiextensions.k8s.io", "CustomResourceDefinition") => {
                let holds = |type_| Condition::find(status, type_).is_some_and(|it| it.is_true());
                (!holds("Established") || !holds("NamesAccepted")).then_some("It is not established under its names")
            }
            // Plain data, with nothing to start.
            ("", "ConfigMap" | "LimitRange" | "Namespace" | "ResourceQuota" | "Secret" | "ServiceAccount")
            | ("networking.k8s.io", "IngressClass" | "NetworkPolicy")
            | ("rbac.authorization.k8s.io" | "scheduling.k8s.io" | "storage.k8s.io", _) => None,
            _ => return Self::NotTrackable,
        };
        lack.map_or(Self::Available, Self::Lacks)
    }
}

#[cfg(test)]
mod tests {
    use pintle_sdk::serde_json::json;

    use super::*;

    #[test]
    fn an_object_is_available_when_its_status_says_so() {
        let pods = |seen: i64, all: i64, updated: i64, available: i64| json!({"observedGeneration": seen, "replicas": all, "updatedReplicas": updated, "availableReplicas": available});
        let daemons = |updated: i64, available: i64| json!({"observedGeneration": 2, "desiredNumberScheduled": 2, "updatedNumberScheduled": updated, "numberAvailable": available});
        let conditions = |established: &str| json!({"conditions": [{"type": "NamesAccepted", "status": "True"}, {"type": "Established", "status": established}]});
        let two = || json!({"replicas": 2});
        let updating = |strategy: Value| json!({"replicas": 2, "updateStrategy": strategy});
        let balanced = || json!({"type": "LoadBalancer", "clusterIP": "10.0.0.9"});
        let (apps, extensions) = ("apps/v1", "apiextensions.k8s.io/v1");
        for (api_version, kind, spec, status, available) in [
            (apps, "Deployment", two(), json!({}), false),
            (apps, "Deployment", two(), pods(2, 2, 2, 2), true),
            (apps, "Deployment", two(), pods(1, 2, 2, 2), false),
            (apps, "Deployment", two(), pods(2, 2, 1, 2), false),
            (apps, "Deployment", two(), pods(2, 2, 2, 1), false),
            (apps, "Deployment", two(), pods(2, 3, 2, 2), false),
            (apps, "Deployment", json!({"replicas": 0}), json!({"observedGeneration": 2}), true),
            (apps, "StatefulSet", two(), pods(2, 2, 1, 2), false),
            (apps, "StatefulSet", updating(json!({"rollingUpdate": {"partition": 1}})), pods(2, 2, 1, 2), true),
            (apps, "StatefulSet", updating(json!({"type": "OnDelete"})), pods(2, 2, 0, 2), true),
            (apps, "DaemonSet", json!({}), daemons(2, 2), true),
            (apps, "DaemonSet", json!({}), daemons(1, 2), false),
            (apps, "DaemonSet", json!({}), daemons(2, 1), false),
            ("v1", "Service", json!({"clusterIP": "None"}), json!({}), true),
            ("v1", "Service", json!({}), json!({}), false),
            ("v1", "Service", json!({"type": "ExternalName"}), json!({}), true),
            ("v1", "Service", balanced(), json!({"loadBalancer": {}}), false),
            ("v1", "Service", balanced(), json!({"loadBalancer": {"ingress": [{"hostname": "lb"}]}}), true),
            (extensions, "CustomResourceDefinition", json!({}), conditions("True"), true),
            (extensions, "CustomResourceDefinition", json!({}), conditions("False"), false),
            ("example.com/v1", "Deployment", two(), json!({}), true),
        ] {
            let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status});
            assert_eq!(!matches!(Availability::of(&object), Availability::Lacks(_)), available, "{object}");
        }
    }
}
