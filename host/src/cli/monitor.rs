//! Asks a host about itself over and over, and follows the leadership as it moves.

use pintle_core::status::{ControllerStatus, Failures, HostStatus};
use pintle_manager::debug::admin;

use super::remote::{Admin, AdminArgs, HostLocation};

pub(super) struct Monitor {
    args: AdminArgs,
    location: HostLocation,
    host: Admin,
    /// The host has failed or is a standby, so the leader may be elsewhere by now.
    is_in_doubt: bool,
}

impl Monitor {
    pub async fn connect(args: AdminArgs) -> anyhow::Result<Self> {
        let location = args.locate().await?;
        Ok(Self { host: location.connect()?, location, args, is_in_doubt: false })
    }

    /// The host that the last status came from.
    pub fn host(&self) -> &Admin {
        &self.host
    }

    /// With its JSON.
    pub async fn status(&mut self) -> anyhow::Result<(HostStatus, String)> {
        if self.is_in_doubt {
            self.location = self.args.locate().await?;
            self.host = self.location.connect()?;
        }
        let answer = self.host.get::<HostStatus>(admin::STATUS_PATH, &[]).await;
        self.is_in_doubt = !answer.as_ref().is_ok_and(|(status, _)| status.leader);
        answer
    }

    pub async fn failures(&self, controller: &str) -> anyhow::Result<Failures> {
        Ok(self.host.get(admin::FAILURES_PATH, &[("controller", controller)]).await?.0)
    }

    /// Those of every replica, if the status says that others have some.
    pub async fn all_failures(&self, controller: &ControllerStatus) -> anyhow::Result<Failures> {
        let mut all = self.failures(&controller.name).await?;
        if controller.shards.iter().flat_map(|shards| shards.replicas.iter().skip(1)).any(|it| it.failing > 0) {
            let query = [("controller", controller.name.as_str())];
            for Failures { count, first } in self.location.ask_others(admin::FAILURES_PATH, &query).await {
                all.count += count;
                all.first.extend(first);
            }
            all.first.sort_by(|a, b| b.seconds_failing.total_cmp(&a.seconds_failing));
        }
        Ok(all)
    }
}
