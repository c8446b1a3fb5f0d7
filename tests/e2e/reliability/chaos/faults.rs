//! What goes wrong in the troubled world.

use std::time::Duration;

use fastrand::Rng;

use super::World;
use crate::rig::*;

/// Requests to break, as `Proxy` patterns.
const TRAFFIC: [&str; 9] =
    ["", "", "watch=true", "configmaps watch=true", "namespaces? watch=true", "PATCH", "PUT", "DELETE", "leases"];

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
    Heal,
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
    pub fn schedule(random: &mut Rng, edits: usize, with_restart: bool) -> Vec<Option<Self>> {
        // A swap or a new leader looks at everything afresh, so a late one would hide a lost event.
        let early = edits / 2;
        let mut faults: Vec<_> = (0..edits).map(|step| Self::perhaps(random, step < early)).collect();
        let (step, death) =
            (random.usize(..early), random.choice([Self::KillLeader, Self::KillAgent, Self::PauseLeader]));
        faults[step] = death;
        if with_restart {
            let step = random.usize(early..edits - 10);
            faults[step..].iter_mut().take(10).for_each(|fault| *fault = None);
            faults[step] = Some(Self::Network { links: !0, traffic: "watch=true", harm: Harm::Cut });
            faults[step + 9] = Some(Self::RestartApiServer { on_hub: random.u8(..4) > 0 });
        }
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
            Self::RestartApiServer { on_hub } => if on_hub { &world.hub } else { &world.member }.expire_watches(),
            Self::SwapCode(plugin) => world.swap_code(plugin),
            Self::SwapManifest(plugin) => world.swap_manifest(plugin),
            Self::KillLeader => leader(world).restart(),
            Self::KillAgent => world.agent.restart(),
            Self::PauseLeader => leader(world).signal(Signal::STOP),
            Self::Heal => {
                world.links.iter().for_each(Proxy::heal);
                world.replicas.iter().for_each(|replica| replica.signal(Signal::CONT));
            }
        }
    }
}

/// Between two leaders, any replica.
fn leader(world: &World) -> &Host {
    world.replicas.iter().find(|replica| replica.status()["leader"] == true).unwrap_or(&world.replicas[0])
}
