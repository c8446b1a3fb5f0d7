//! Decides which call gets memory next, when all of them together would want more than the host's budget.
//!
//! A call asks as it grows, and waits if it may not have more yet. Calls belong to *accounts*, such as one
//! controller's reconciles, and accounts to *owners*, such as that controller.
//!
//! - An account may take only as much as it leaves free, so that there is always room for a newcomer.
//! - Its oldest call is exempt, so that the account makes progress. It may bring its owner to 7/8 of the budget.
//! - The account that holds least goes first.
//! - If calls that wait hold so much that none can go on, the youngest of the largest account is refused.

use std::collections::BTreeMap;

use smol_str::SmolStr;

/// Later reservations have higher ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReservationId(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoRoom {
    #[error("it needs more than the {} MiB that one call may have of the host's --memory-budget", most >> 20)]
    TooLarge { most: u64 },
    #[error("the host's --memory-budget ran out, so it was ended to let older calls finish")]
    GaveWay,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct MemoryAccount {
    /// A controller's name, or none for the compiler.
    pub owner: Option<SmolStr>,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Reconcile,
    /// A controller's other calls are apart, so that a fix can load while its reconciles wait.
    Callback,
    /// And its webhooks, which the API server waits for.
    Hook,
    Compile {
        is_large: bool,
    },
}

/// `W` is whatever waits for an answer.
pub struct MemoryTable<W> {
    total: u64,
    /// By reservations, and by warm instances, which belong to none.
    used: u64,
    /// The part of that in warm instances which cannot be dropped, since they keep state.
    pinned: u64,
    reservations: BTreeMap<ReservationId, ReservationState<W>>,
    waiting: usize,
    opened: u64,
}

/// What one call holds.
struct ReservationState<W> {
    account: MemoryAccount,
    bytes: u64,
    request: Option<(u64, W)>,
}

/// What one account holds.
struct Holdings {
    oldest: ReservationId,
    is_oldest_waiting: bool,
    bytes: u64,
    bytes_of_waiters: u64,
}

impl Holdings {
    /// What will not come free by itself.
    fn stuck(&self) -> u64 {
        if self.is_oldest_waiting { self.bytes_of_waiters } else { 0 }
    }
}

impl<W> MemoryTable<W> {
    pub fn new(total: u64) -> Self {
        Self { total, used: 0, pinned: 0, reservations: BTreeMap::new(), waiting: 0, opened: 0 }
    }

    pub fn used(&self) -> u64 {
        self.used
    }

    /// How many reservations wait.
    pub fn waiting(&self) -> usize {
        self.waiting
    }

    /// The reservation starts with the memory of the warm instance that its call takes.
    pub fn open(&mut self, account: MemoryAccount, warm_bytes: u64) -> ReservationId {
        self.opened += 1;
        self.reservations
            .insert(ReservationId(self.opened), ReservationState { account, bytes: warm_bytes, request: None });
        ReservationId(self.opened)
    }

    /// A reservation has one request at a time. [`Self::next_answer`] answers it.
    pub fn request(&mut self, id: ReservationId, bytes: u64, waiter: W) {
        self.waiting += usize::from(self.reservation(id).request.replace((bytes, waiter)).is_none());
    }

    pub fn withdraw(&mut self, id: ReservationId) -> Option<(u64, W)> {
        self.reservation(id).request.take().inspect(|_| self.waiting -= 1)
    }

    pub fn shrink(&mut self, id: ReservationId, bytes: u64) {
        self.keep_warm(id, bytes);
        self.free_warm(bytes);
    }

    /// Takes an instance's memory out of the reservation. It stays in use until [`Self::free_warm`].
    pub fn keep_warm(&mut self, id: ReservationId, bytes: u64) {
        self.reservation(id).bytes -= bytes;
    }

    pub fn free_warm(&mut self, bytes: u64) {
        self.used -= bytes;
    }

    pub fn pin(&mut self, warm_bytes: u64) {
        self.pinned += warm_bytes;
    }

    pub fn unpin(&mut self, warm_bytes: u64) {
        self.pinned -= warm_bytes;
    }

    pub fn close(&mut self, id: ReservationId) {
        self.withdraw(id);
        self.used -= self.reservations.remove(&id).map_or(0, |reservation| reservation.bytes);
    }

    /// Call it after each change, until it gives none. Warm instances that are not pinned must be dropped while anything waits.
    pub fn next_answer(&mut self) -> Option<(W, Result<(), NoRoom>)> {
        let (id, answer) = (self.waiting > 0).then(|| self.decide())??;
        let (bytes, waiter) = self.withdraw(id)?;
        if answer.is_ok() {
            self.reservation(id).bytes += bytes;
            self.used += bytes;
        }
        Some((waiter, answer))
    }

    fn decide(&self) -> Option<(ReservationId, Result<(), NoRoom>)> {
        let within_reach = self.total - self.pinned;
        let (holdings, free, most) = (self.holdings(), self.total - self.used, within_reach / 8 * 7);
        let requests = || {
            let reservations = self.reservations.iter();
            reservations.filter_map(|(id, reservation)| {
                Some((*id, reservation, reservation.request.as_ref()?.0, &holdings[&reservation.account]))
            })
        };
        if let Some((id, ..)) =
            requests().find(|(_, reservation, bytes, _)| reservation.bytes.saturating_add(*bytes) > most)
        {
            return Some((id, Err(NoRoom::TooLarge { most })));
        }

        let of_owner = |reservation: &ReservationState<W>, bytes: fn(&Holdings) -> u64| -> u64 {
            holdings
                .iter()
                .filter(|(account, _)| account.owner == reservation.account.owner)
                .map(|(_, it)| bytes(it))
                .sum()
        };
        // While an oldest call waits, younger ones would take the room that it waits for. Small accounts take little.
        let is_any_blocked = holdings.values().any(|held| held.is_oldest_waiting);
        let for_younger = if is_any_blocked { self.total / 16 } else { u64::MAX };
        let fitting = requests().filter(|(id, reservation, bytes, held)| {
            let Some(left) = free.checked_sub(*bytes) else { return false };
            let is_in_reach = *id == held.oldest || held.bytes + bytes <= left.min(for_younger);
            is_in_reach && of_owner(reservation, |held| held.bytes) + bytes <= most
        });
        if let Some((id, ..)) = fitting.min_by_key(|(.., held)| held.bytes) {
            return Some((id, Ok(())));
        }

        let stuck: u64 = holdings.values().map(Holdings::stuck).sum();
        let has_hope = requests().any(|(id, reservation, bytes, held)| {
            id == held.oldest && stuck + bytes <= within_reach && of_owner(reservation, Holdings::stuck) + bytes <= most
        });
        let holders =
            requests().filter(|(_, reservation, _, held)| !has_hope && held.stuck() > 0 && reservation.bytes > 0);
        holders.max_by_key(|(id, .., held)| (held.stuck(), *id)).map(|(id, ..)| (id, Err(NoRoom::GaveWay)))
    }

    fn holdings(&self) -> BTreeMap<&MemoryAccount, Holdings> {
        let mut holdings = BTreeMap::new();
        for (id, ReservationState { account, bytes, request }) in &self.reservations {
            let first = Holdings { oldest: *id, is_oldest_waiting: request.is_some(), bytes: 0, bytes_of_waiters: 0 };
            let held = holdings.entry(account).or_insert(first);
            held.bytes += bytes;
            held.bytes_of_waiters += if request.is_some() { *bytes } else { 0 };
        }
        holdings
    }

    fn reservation(&mut self, id: ReservationId) -> &mut ReservationState<W> {
        self.reservations.get_mut(&id).expect("the reservation is open")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Table = MemoryTable<ReservationId>;

    /// A capital is the second account of that owner.
    fn account(name: char) -> MemoryAccount {
        let purpose = if name.is_lowercase() { Purpose::Reconcile } else { Purpose::Callback };
        MemoryAccount { owner: Some(name.to_lowercase().collect()), purpose }
    }

    fn answers(table: &mut Table) -> Vec<(ReservationId, Result<(), NoRoom>)> {
        std::iter::from_fn(|| table.next_answer()).collect()
    }

    /// Opens a reservation and asks. Tells whether that was granted at once.
    fn start(table: &mut Table, name: char, bytes: u64) -> (ReservationId, bool) {
        let id = table.open(account(name), 0);
        table.request(id, bytes, id);
        (id, answers(table) == [(id, Ok(()))])
    }

    #[test]
    fn one_account_stops_at_half_and_leaves_room_for_others() {
        let mut table = Table::new(800);
        let hog: Vec<_> = (0..10).map(|_| start(&mut table, 'a', 100)).collect();
        assert_eq!(hog.iter().filter(|(_, is_granted)| *is_granted).count(), 4);
        let (other, is_granted) = start(&mut table, 'b', 100);
        assert!(is_granted);

        [other, hog[0].0].into_iter().for_each(|id| table.close(id));
        assert_eq!(answers(&mut table), [(hog[4].0, Ok(()))]);
    }

    #[test]
    fn one_call_may_have_most_of_the_budget_but_never_all() {
        let mut table = Table::new(800);
        let (id, is_granted) = start(&mut table, 'a', 700);
        assert!(is_granted && !start(&mut table, 'A', 1).1 && start(&mut table, 'b', 100).1);
        table.request(id, 1, id);
        assert_eq!(answers(&mut table), [(id, Err(NoRoom::TooLarge { most: 700 }))]);
    }

    #[test]
    fn a_call_is_refused_at_once_if_only_the_memory_of_lasting_instances_could_serve_it() {
        let mut table = Table::new(800);
        let (lasting, _) = start(&mut table, 'a', 400);
        table.keep_warm(lasting, 400);
        table.close(lasting);
        table.pin(400);
        let id = table.open(account('b'), 0);
        table.request(id, 500, id);
        assert_eq!(answers(&mut table), [(id, Err(NoRoom::TooLarge { most: 350 }))]);

        table.unpin(400);
        table.request(id, 500, id);
        assert_eq!(answers(&mut table), []);
        table.free_warm(400);
        assert_eq!(answers(&mut table), [(id, Ok(()))]);
    }

    #[test]
    fn a_large_call_that_waits_holds_back_large_accounts_and_not_small_ones() {
        let mut table = Table::new(1600);
        assert!(start(&mut table, 'a', 300).1 && start(&mut table, 'b', 10).1 && !start(&mut table, 'c', 1400).1);
        assert!(start(&mut table, 'b', 10).1 && !start(&mut table, 'a', 10).1);
    }

    #[test]
    fn of_calls_that_wait_for_each_other_the_youngest_gives_way() {
        let mut table = Table::new(800);
        let [old, young] = [(); 2].map(|()| start(&mut table, 'a', 200).0);
        table.request(old, 400, old);
        assert_eq!(answers(&mut table), [], "the young one may yet finish");
        table.request(young, 400, young);
        assert_eq!(answers(&mut table), [(young, Err(NoRoom::GaveWay))]);
        table.close(young);
        assert_eq!(answers(&mut table), [(old, Ok(()))]);
    }

    #[test]
    fn whatever_calls_ask_for_the_budget_holds_and_all_of_them_end() {
        let mut refusals = 0;
        for seed in 0..300 {
            let (mut random, mut table) = (fastrand::Rng::with_seed(seed), Table::new(1000));
            let mut running: Vec<_> =
                (0..30).map(|_| table.open(account(random.choice(['a', 'A', 'b', 'B', 'c']).unwrap()), 0)).collect();
            while !running.is_empty() {
                let id = running.swap_remove(random.usize(..running.len()));
                match random.u8(..4) {
                    0 => table.close(id),
                    _ => table.request(id, random.u64(1..=[10, 100, 600][seed as usize % 3]), id),
                }
                while let Some((id, answer)) = table.next_answer() {
                    refusals += usize::from(answer.is_err());
                    answer.map_or_else(|_| table.close(id), |()| running.push(id));
                    assert!(table.used() <= 1000, "seed {seed}");
                }
            }
            assert_eq!((table.waiting(), table.used()), (0, 0), "seed {seed}: calls wait, and none runs");
        }
        assert!(refusals > 0);
    }
}
