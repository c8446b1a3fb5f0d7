//! The manifest's `config`.

use fleet_api::member;
use serde::Deserialize;

/// The entry of the manifest's `clusters` that leads to the hub.
pub const HUB: &str = "hub";

#[derive(Deserialize)]
#[serde(try_from = "Written")]
pub struct Config {
    pub member_name: String,
    /// Where the hub keeps this member's Works.
    pub namespace: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Written {
    member_name: String,
}

impl TryFrom<Written> for Config {
    type Error = String;

    fn try_from(Written { member_name }: Written) -> Result<Self, String> {
        let namespace = member::namespace_of(&member_name);
        let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        if namespace.len() > 63 || namespace.ends_with('-') || !namespace.bytes().all(is_allowed) {
            return Err(format!("memberName must name a MemberCluster, and {namespace:?} cannot be its namespace"));
        }
        Ok(Self { member_name, namespace })
    }
}
