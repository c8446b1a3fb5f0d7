//! Keeps a ConfigMap for each Greeting.

use pintle_sdk::k8s_openapi::api::core::v1::ConfigMap;
use pintle_sdk::prelude::*;
use serde::{Deserialize, Serialize};

/// The manifest's `config`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    salutation: String,
}

const CONFIG_SCHEMA: &str = r#"{
    "type": "object",
    "required": ["salutation"],
    "properties": {
        "salutation": {"description": "What each greeting starts with.", "type": "string"}
    }
}"#;

/// The kind that crds/greetings.yaml defines. It needs only the fields that the code uses.
#[derive(Resource, Serialize, Deserialize)]
#[resource(api_version = "example.com/v1")]
struct Greeting {
    metadata: ObjectMeta,
    spec: GreetingSpec,
}

#[derive(Serialize, Deserialize)]
struct GreetingSpec {
    who: String,
}

#[controller(schema = CONFIG_SCHEMA)]
fn greeter(_: &Config) -> Controller {
    Controller::of::<Greeting>(reconcile).owns::<ConfigMap>()
}

/// Runs whenever the Greeting changes, or its ConfigMap, or anything else that it read through `cx`.
fn reconcile(cx: &Context, greeting: &Greeting) -> Result<Action> {
    let config = cx.config::<Config>();
    let message = format!("{}, {}!", config.salutation, greeting.spec.who);

    let mut children = cx.children(greeting);
    children.add(ConfigMap {
        metadata: named(greeting.namespace(), greeting.name()),
        data: Some([("message".into(), message)].into()),
        ..ConfigMap::default()
    });
    // Writes only what differs, and leaves alone a ConfigMap of that name that is not ours.
    let ready = match children.sync()?.foreign.is_empty() {
        true => Condition::new("Ready", true, "Greeted", "The ConfigMap is up to date"),
        false => Condition::new(
            "Ready",
            false,
            "NameTaken",
            "Another ConfigMap has the name",
        ),
    };
    cx.set_condition(greeting, ready)?;
    Ok(Action::Done)
}

#[cfg(test)]
mod tests {
    use pintle_sdk::serde_json::json;
    use pintle_sdk::testing::TestCluster;

    use super::*;

    #[test]
    fn a_greeting_gets_a_config_map_that_goes_with_it() -> Result<()> {
        let cluster = TestCluster::new();
        let controller = cluster.load(greeter, json!({"salutation": "Hello"}))?;
        let config_map = Key::new(&Kind::of::<ConfigMap>(), "default", "world");

        let greeting = cluster.put(json!({
            "apiVersion": "example.com/v1",
            "kind": "Greeting",
            "metadata": {"namespace": "default", "name": "world"},
            "spec": {"who": "you"},
        }));
        controller.settle()?;
        assert_eq!(cluster.get(&config_map)["data"]["message"], "Hello, you!");
        let status = &cluster.get(&greeting)["status"];
        assert_eq!(status["conditions"][0]["status"], "True");

        cluster.delete(&greeting);
        controller.settle()?;
        assert!(cluster.get(&config_map).is_null());
        Ok(())
    }
}
