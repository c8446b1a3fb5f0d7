//! Asks a host about itself over and over, and follows the leadership as it moves.

use pintle_core::status::{Failures, HostStatus};
use pintle_manager::debug::admin;

use super::remote::{Admin, AdminArgs};

pub(super) struct Monitor {
    args: AdminArgs,
    host: Admin,
    /// The host has failed or is a standby, so the leader may be elsewhere by now.
    is_in_doubt: bool,
}

impl Monitor {
    pub async fn connect(args: AdminArgs) -> anyhow::Result<Self> {
        Ok(Self { host: args.connect().await?, args, is_in_doubt: false })
    }

    /// The host that the last status came from.
    pub fn host(&self) -> &Admin {
        &self.host
    }

    /// With its JSON.
    pub async fn status(&mut self) -> anyhow::Result<(HostStatus, String)> {
        if self.is_in_doubt {
            self.host = self.args.connect().await?;
        }
        let answer = self.host.get::<HostStatus>(admin::STATUS_PATH, &[]).await;
        self.is_in_doubt = !answer.as_ref().is_ok_and(|(status, _)| status.leader);
        answer
    }

    pub async fn failures(&self, controller: &str) -> anyhow::Result<Failures> {
        Ok(self.host.get(admin::FAILURES_PATH, &[("controller", controller)]).await?.0)
    }
}
