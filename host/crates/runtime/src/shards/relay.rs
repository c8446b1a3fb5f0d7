//! Carries an enqueued key to the replica that runs it.
//!
//! The key stays in its sender's report until some replica's report has a receipt for it. So a lost request loses no
//! key, and the sender need not know who holds its shard.

use std::{collections::BTreeMap, mem, time::Duration};

use pintle_core::Key;
use smol_str::SmolStr;

use super::{Message, ShardReport};

/// For the messages of all replicas: a quarter of what an object's annotations may take.
const ROOM_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Relay {
    sent_ever: u64,
    /// Each with its size.
    unreceived: Vec<(Message, usize)>,
    receipts: BTreeMap<SmolStr, Vec<u64>>,
    replicas: usize,
}

impl Relay {
    /// Sends keys from `next` while there is room. That is split over the `controllers`, so that none holds up another.
    pub fn send(
        &mut self,
        controller: &SmolStr,
        controllers: usize,
        mut next: impl FnMut() -> Option<(Key, Duration, Option<SmolStr>)>,
    ) {
        let room = ROOM_BYTES / self.replicas.max(2);
        let (mut own, mut all) = (0, 0);
        for (message, bytes) in &self.unreceived {
            own += if message.controller == *controller { *bytes } else { 0 };
            all += bytes;
        }
        while all < room
            && own * controllers < room
            && let Some((key, delay, orphaning)) = next()
        {
            self.sent_ever += 1;
            let delay_ms = delay.as_nanos().div_ceil(1_000_000) as u64;
            let message = Message { number: self.sent_ever, controller: controller.clone(), key, delay_ms, orphaning };
            let bytes = serde_json::to_string(&message).map_or(0, |json| json.len());
            (own, all) = (own + bytes, all + bytes);
            self.unreceived.push((message, bytes));
        }
    }

    /// Drops the messages of controllers that are no longer sharded. The leader has taken them by then.
    pub fn keep_only(&mut self, is_sharded: impl Fn(&str) -> bool) {
        self.unreceived.retain(|(message, _)| is_sharded(&message.controller));
    }

    pub fn add_to(&self, report: &mut ShardReport) {
        report.messages = self.unreceived.iter().map(|(message, _)| message.clone()).collect();
        report.receipts = self.receipts.clone();
    }

    /// `deliver` queues the key if this replica runs it, and tells whether it did. It gets no message again after that.
    pub fn receive<'a>(
        &mut self,
        me: &str,
        reports: impl Iterator<Item = (&'a SmolStr, &'a ShardReport)>,
        mut deliver: impl FnMut(&Message) -> bool,
    ) {
        let earlier = mem::take(&mut self.receipts);
        self.replicas = 0;
        for (sender, report) in reports {
            self.replicas += 1;
            if let Some(received) = report.receipts.get(me) {
                self.unreceived.retain(|(message, _)| !received.contains(&message.number));
            }
            let had = |message: &Message| earlier.get(sender).is_some_and(|had| had.contains(&message.number));
            let taken: Vec<_> =
                report.messages.iter().filter(|it| had(it) || deliver(it)).map(|it| it.number).collect();
            self.receipts.extend((!taken.is_empty()).then(|| (sender.clone(), taken)));
        }
    }

    pub fn is_sending(&self) -> bool {
        !self.unreceived.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        !self.is_sending() && self.receipts.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(number: u32) -> Key {
        Key { name: number.to_string().into(), ..Key::default() }
    }

    #[test]
    fn each_key_arrives_once_whichever_requests_are_lost_and_no_report_outgrows_its_room() {
        for seed in 0..10 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let ids = ["a", "b", "c"].map(SmolStr::new);
            let (mut relays, mut lease) = ([(); 3].map(|()| Relay::default()), BTreeMap::new());
            let (mut keys, mut arrived) = ((0..1000).map(|number| (key(number), Duration::ZERO, None)), Vec::new());
            for _ in 0..300 {
                let index = rng.usize(..3);
                let (relay, mut report) = (&mut relays[index], ShardReport::default());
                relay.send(&"demo".into(), 1, || keys.next());
                relay.add_to(&mut report);
                assert!(serde_json::to_string(&report.messages).unwrap().len() < ROOM_BYTES / 2 + 1024, "seed {seed}");
                let (is_stored, is_answered) = (rng.u8(..4) > 0, rng.u8(..4) > 0);
                lease.extend(is_stored.then(|| (ids[index].clone(), report)));
                if is_stored && is_answered {
                    relay.receive(&ids[index], lease.iter(), |message| {
                        let number = message.key.name.parse::<usize>().unwrap();
                        arrived.extend((number % 3 == index).then_some(number));
                        number % 3 == index
                    });
                }
            }
            arrived.sort_unstable();
            assert_eq!(arrived, Vec::from_iter(0..1000), "seed {seed}");
            assert!(relays.iter().all(Relay::is_idle), "seed {seed}");
        }
    }

    #[test]
    fn a_controller_whose_keys_nobody_takes_leaves_room_for_another() {
        let (mut relay, mut report) = (Relay::default(), ShardReport::default());
        for controller in ["stuck", "stuck", "other"] {
            relay.send(&controller.into(), 2, || Some((key(0), Duration::ZERO, None)));
        }
        relay.keep_only(|controller| controller == "other");
        relay.add_to(&mut report);
        assert!(report.messages.len() > 100, "{}", report.messages.len());
    }
}
