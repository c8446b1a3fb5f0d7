//! End-to-end tests: the real binary and real components, on real API servers.
//!
//! They are one executable, because each would start its own control planes.
//! docs/development.md says how to run and write them.

mod rig;

mod brake;
mod canary;
mod children;
mod clusters;
mod compile_cache;
mod compiler;
mod conformance;
mod control_plane;
mod controller_objects;
mod degraded;
mod escalation;
mod examples;
mod explain;
mod fault_proxy;
mod faults;
mod fleet;
mod forwarding;
mod grants;
mod health;
mod helm;
mod hot_swap;
mod identity;
mod import_policy;
mod kinds;
mod kubebuilder;
mod lasting;
mod layout;
mod leadership;
mod limits;
mod manifests;
mod namespace;
mod observability;
mod outbound;
mod outcomes;
mod plugin_directory;
mod predicates;
mod release;
mod reliability;
mod routing;
mod sdk;
mod shadow;
mod shards;
mod shipping;
mod status;
mod subscriptions;
mod unmanaged_detector;
mod upgrade;
mod webhooks;
mod workbench;
