//! Keeps a compiler within the memory budget, and within what its container has left.
//!
//! At the container's limit the kernel would end the host too, which would then start the same compile again.

use std::{fs, pin::pin, sync::Arc, time::Duration};

use futures::FutureExt;
use pintle_runtime::{
    api::CallMemory,
    memory::{MemoryAccount, NoRoom, Purpose},
};
use rustix::process::{Pid, Signal, getpid, kill_process};
use tokio::runtime::Handle;

use crate::{
    CodeError,
    budget::{Budget, Reservation},
};

pub(crate) const CHECK_PERIOD: Duration = Duration::from_millis(5);
/// More than a compiler can take between two checks.
const HEADROOM: u64 = 16 << 20;

/// Its methods block, so it needs a blocking thread of the runtime.
pub(crate) struct Watchdog {
    reservation: Arc<Reservation>,
    reserved: u64,
    container: Option<u64>,
}

impl Watchdog {
    /// Waits until there is room to start.
    pub fn new(budget: &Arc<Budget>, is_large: bool) -> Result<Self, CodeError> {
        let reservation = budget.reserve(MemoryAccount { owner: None, purpose: Purpose::Compile { is_large } }, 0);
        Handle::current().block_on(reservation.grow(HEADROOM)).map_err(refused)?;
        Ok(Self { reservation, reserved: HEADROOM, container: budget.limits.container })
    }

    /// Reserves what the compiler has grown by, and keeps it stopped until there is room. An error means that it must end.
    pub fn check(&mut self, compiler: Pid) -> Result<(), CodeError> {
        let needed = private_memory(compiler) + HEADROOM;
        if let Some(limit) = self.container.filter(|limit| needed + private_memory(getpid()) > limit / 16 * 15) {
            let message = format!("compiling it would take the container over its memory limit of {} MiB", limit >> 20);
            return Err(CodeError::Interrupted(message));
        }
        if needed > self.reserved {
            let mut growth = pin!(self.reservation.grow(needed - self.reserved));
            let answer = (&mut growth).now_or_never().unwrap_or_else(|| {
                // These fail only if it has ended.
                let _ = kill_process(compiler, Signal::STOP);
                let answer = Handle::current().block_on(growth);
                let _ = kill_process(compiler, Signal::CONT);
                answer
            });
            answer.map_err(refused)?;
            self.reserved = needed;
        }
        Ok(())
    }
}

fn refused(cause: NoRoom) -> CodeError {
    match cause {
        NoRoom::TooLarge { most } => CodeError::OverBudget(most),
        NoRoom::GaveWay => CodeError::Interrupted(format!("the compiler was stopped: {cause}")),
    }
}

/// What is resident and backed by no file. Zero where there is no /proc.
fn private_memory(process: Pid) -> u64 {
    let pages = fs::read_to_string(format!("/proc/{process}/statm")).unwrap_or_default();
    let mut pages = pages.split(' ').skip(1).map_while(|count| count.parse::<u64>().ok());
    let (resident, shared) = pages.next().zip(pages.next()).unwrap_or_default();
    resident.saturating_sub(shared) * rustix::param::page_size() as u64
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::MemoryLimits;

    #[test]
    fn a_compiler_must_end_before_it_and_the_host_together_reach_the_containers_limit() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let (_context, _caches) = (runtime.enter(), std::hint::black_box(vec![1_u8; 100 << 20]));
        // This process stands for both.
        let verdict = |container| {
            let budget = Budget::new(MemoryLimits { budget: 4 << 30, container: Some(container) });
            Watchdog::new(&budget, false).unwrap().check(getpid()).map_err(|error| error.to_string())
        };
        assert_eq!(verdict(4 << 30), Ok(()));
        assert_eq!(
            verdict(200 << 20).unwrap_err(),
            "compiling it would take the container over its memory limit of 200 MiB"
        );
    }
}
