//! What goes wrong in the troubled world.

use std::time::Duration;

use fastrand::Rng;

use super::{World, restore};
use crate::rig::*;

/// Requests to break, as `Proxy` patterns.
const TRAFFIC: [&str; 9] =
    ["", "", "watch=true", "configmaps watch=true", "namespaces? watch=true", "PATCH", "PUT", "DELETE", "leases"];

/// Single watches, as `Proxy` patterns. Without their events, children seem to have no reason to exist.
pub const WATCHES: [&str; 5] =
    ["/platform/configmaps?", "/clusterimportpolicies?", "/platform/secrets?", "/namespaces?", "/v1/configmaps?"];

#[derive(Debug)]
pub enum Fault {
    /// On each link whose bit is set.
    Network {
        links: u8,
        traffic: &'static str,
        harm: Harm,
    },
    /// Also forgets the history that watches would resume from.
    RestartApiServer {
        on_hub: bool,
    },
    SwapCode(usize),
    SwapManifest(usize),
    KillLeader,
    KillAgent,
    PauseLeader,
    /// One of [`WATCHES`] stays open, and goes silent.
    FreezeOnStandby(&'static str),
    /// The standby takes over, and has every key reconciled with the caches that it has.
    FailOver,
    Restore {
        children_first: bool,
    },
    /// The hub's, to a snapshot from before some work. Its revision is left behind, or else catches up at once.
    RestoreEtcd {
        stays_behind: bool,
    },
    Heal,
    /// These are for a sharded world. A number picks a replica.
    Kill(usize),
    /// Until the others have its shards.
    Pause(usize),
    /// Adds a third replica, or with three, stops one.
    Scale(usize),
    Reshard(u32),
}

#[derive(Debug)]
pub enum Harm {
    Cut,
    CutAfter(usize),
    Freeze,
    Delay,
    Answer(u16),
}

impl Fault {
    /// What comes before each of so many edits.
    pub fn schedule(random: &mut Rng, edits: usize, seed: u64) -> Vec<Option<Self>> {
        // A swap or a new leader looks at everything afresh, so a late one would hide a lost event.
        let early = edits / 2;
        let mut faults: Vec<_> = (0..edits).map(|step| Self::perhaps(random, step < early)).collect();
        let (step, death) =
            (random.usize(..early), random.choice([Self::KillLeader, Self::KillAgent, Self::PauseLeader]));
        faults[step] = if seed % 3 == 1 { Some(Self::Restore { children_first: seed % 2 == 1 }) } else { death };
        // A restart costs more than all the rest of a seed.
        if seed % 5 == 2 {
            let step = random.usize(early..edits - 10);
            faults[step..].iter_mut().take(10).for_each(|fault| *fault = None);
            faults[step] = Some(Self::Network { links: !0, traffic: "watch=true", harm: Harm::Cut });
            faults[step + 9] = Some(match seed % 10 {
                2 => Self::RestoreEtcd { stays_behind: seed % 20 == 2 },
                _ => Self::RestartApiServer { on_hub: random.bool() },
            });
        }
        faults
    }

    /// Each fault of a sharded world comes once, amid the usual ones.
    pub fn sharded_schedule(random: &mut Rng, edits: usize) -> Vec<Option<Self>> {
        let mut faults: Vec<_> = (0..edits).map(|step| Self::perhaps(random, step < edits / 2)).collect();
        let [killed, paused, stopped] = [(); 3].map(|()| random.usize(..6));
        let mut own = [Self::Kill(killed), Self::Pause(paused), Self::Scale(stopped), Self::Reshard(random.u32(5..13))];
        random.shuffle(&mut own);
        faults.iter_mut().step_by(edits / own.len()).zip(own).for_each(|(step, fault)| *step = Some(fault));
        faults
    }

    fn perhaps(random: &mut Rng, may_swap: bool) -> Option<Self> {
        let harms = [Harm::Cut, Harm::CutAfter(0), Harm::CutAfter(2000), Harm::Freeze, Harm::Delay];
        let answers = [429, 500].map(Harm::Answer);
        match random.u8(..20) {
            0..4 => Some(Self::Network {
                links: random.u8(1..16),
                traffic: random.choice(TRAFFIC)?,
                harm: random.choice(Vec::from_iter(harms.into_iter().chain(answers)))?,
            }),
            4..7 => Some(Self::Heal),
            7 if may_swap => Some(Self::SwapCode(random.usize(..5))),
            8 if may_swap => Some(Self::SwapManifest(random.usize(..5))),
            _ => None,
        }
    }

    pub fn inflict(&self, world: &mut World) {
        match *self {
            Self::Network { links, traffic, ref harm } => {
                for (_, link) in world.links.iter().enumerate().filter(|(bit, _)| links >> bit & 1 == 1) {
                    match *harm {
                        Harm::Cut => link.cut(traffic),
                        Harm::CutAfter(bytes) => link.cut_after(traffic, bytes),
                        Harm::Freeze => link.freeze(traffic),
                        Harm::Delay => link.delay(traffic, Duration::from_millis(300)),
                        Harm::Answer(code) => link.answer(traffic, code),
                    }
                }
            }
            Self::RestartApiServer { on_hub: false } => world.clusters.member.expire_watches(),
            Self::RestartApiServer { on_hub: true } => {
                world.clusters.hub.expire_watches();
                world.clusters.hub.start_controller_manager();
            }
            Self::SwapCode(plugin) => world.swap_code(plugin),
            Self::SwapManifest(plugin) => world.swap_manifest(plugin),
            Self::KillLeader => leader(world).restart(),
            Self::KillAgent => world.agent.restart(),
            Self::PauseLeader => leader(world).signal(Signal::STOP),
            Self::FreezeOnStandby(watch) => {
                let (link, pattern) = (&world.links[standby(world)], format!("{watch} watch=true"));
                assert!(!link.requests(&pattern).is_empty(), "{watch} is not among {:#?}", link.requests("watch=true"));
                link.freeze(&pattern);
                link.spare_new_requests();
            }
            Self::FailOver => {
                let (old, new) = (leader(world), &world.replicas[standby(world)]);
                let earlier = World::reconciles(new);
                old.stop();
                World::wait_for_work(new, earlier);
                old.restart();
            }
            Self::Restore { children_first } => {
                world.heal();
                restore::lose_and_restore(world, children_first);
            }
            Self::RestoreEtcd { stays_behind } => {
                world.heal();
                restore::roll_back_etcd(world, stays_behind);
            }
            Self::Heal => world.heal(),
            Self::Kill(replica) => world.replicas[replica % world.replicas.len()].restart(),
            Self::Pause(replica) => {
                world.heal();
                eventually(|| world.assert_spread_over(world.replicas.iter()));
                let paused = &world.replicas[replica % world.replicas.len()];
                paused.signal(Signal::STOP);
                eventually(|| world.assert_spread_over(world.replicas.iter().filter(|it| !std::ptr::eq(*it, paused))));
                paused.signal(Signal::CONT);
            }
            Self::Scale(replica) => world.scale(replica),
            Self::Reshard(count) => world.reshard(count),
        }
    }
}

/// Between two leaders, any replica.
fn leader(world: &World) -> &Host {
    world.leader().unwrap_or(&world.replicas[0])
}

/// Its index, which is also its link's.
fn standby(world: &World) -> usize {
    world.replicas.iter().position(|replica| replica.status()["leader"] == false).unwrap()
}
