//! Joins the lines for the start and the end of each item, and keeps only the items that are still open.
//!
//! A trace says when the host submitted something and when it saw it end. Work on a lane runs in order, so it is taken to
//! start once it is submitted and the work before it has ended. If the device has timed it, it starts that long before its end.

use super::item::{Copy, Item, Track, Work};
use super::process::time;
use anyhow::Result;
use celerity_ze::plan::trace::{HostWork, Line};
use std::collections::{HashMap, HashSet, VecDeque};

/// Past so many open items, ends without a start, or names of kernels, the oldest are given up.
const MOST_KEPT: usize = 1 << 18;

/// What the line for an end calls its item.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Numbered { lane: u64, number: u64 },
    Watched(u64),
}

#[derive(Clone, Copy)]
struct End {
    at: i64,
    device_ns: Option<u64>,
}

struct Open {
    item: Item,
    /// `None` if no end will come.
    key: Option<Key>,
}

struct Lane {
    track: Track,
    open: VecDeque<Open>,
    free_from: i64,
}

#[derive(Default)]
pub struct Assembler {
    offset: i64,
    lanes: HashMap<u64, Lane>,
    lanes_by_device: HashMap<usize, usize>,
    /// For each open item of a lane, that lane.
    lane_of: HashMap<Key, u64>,
    /// Work on the host has no order.
    on_host: HashMap<Key, Item>,
    /// An end waits here for the items before its own, or for its own line, which another thread may write later.
    ends: HashMap<Key, End>,
    launched: HashSet<(usize, String)>,
    finished: VecDeque<Item>,
}

impl Assembler {
    pub fn new(offset: i64) -> Self {
        Self { offset, ..Self::default() }
    }

    pub fn next_item(&mut self) -> Option<Item> {
        self.finished.pop_front()
    }

    /// No item that is known and has not been given yet was issued before this time.
    pub fn earliest_open(&self) -> i64 {
        let on_lanes = self.lanes.values().filter_map(|lane| Some(&lane.open.front()?.item));
        on_lanes.chain(self.on_host.values()).chain(&self.finished).map(|item| item.issued).min().unwrap_or(i64::MAX)
    }

    pub fn add(&mut self, line: Line) -> Result<()> {
        match line {
            Line::Request(accepted) => {
                let numbered = accepted.number.map(|number| Key::Numbered { lane: accepted.lane, number });
                let (key, track) =
                    (numbered.or(accepted.watch.map(Key::Watched)), self.track(accepted.lane, accepted.device));
                let item = self.item(Work::Copy(Copy::of(&accepted)?), track, accepted.at_ns, accepted.waited_ns);
                self.open(accepted.lane, key, item);
            }
            Line::Kernel { lane, watch, device, at_ns, items, waited_ns, name } => {
                let (name, track) = (name.replace(char::is_control, " "), self.track(lane, device));
                let is_first_launch = self.launched.len() < MOST_KEPT && self.launched.insert((device, name.clone()));
                let item = self.item(Work::Kernel { name, items, is_first_launch }, track, at_ns, waited_ns);
                self.open(lane, Some(Key::Watched(watch)), item);
            }
            Line::Host { watch, work, at_ns, bytes, .. } => {
                let track = match work {
                    HostWork::Allocation | HostWork::Free => Track::Allocations,
                    HostWork::Copy => Track::HostCopies,
                    HostWork::Task => Track::HostTasks,
                };
                self.on_host.insert(Key::Watched(watch), self.item(Work::Host { work, bytes }, track, at_ns, 0));
                self.release(Key::Watched(watch));
            }
            Line::End { lane, number, at_ns, device_ns } => self.end(Key::Numbered { lane, number }, at_ns, device_ns),
            Line::Seen { watch, at_ns, device_ns } => self.end(Key::Watched(watch), at_ns, device_ns),
            _ => {}
        }
        if self.lane_of.len() + self.on_host.len() + self.ends.len() + self.lanes.len() > MOST_KEPT {
            self.give_up_on_ends();
        }
        Ok(())
    }

    /// Finishes every open item, with its end or without.
    pub fn give_up_on_ends(&mut self) {
        for mut lane in std::mem::take(&mut self.lanes).into_values() {
            while let Some(Open { item, key }) = lane.open.pop_front() {
                self.finished.push_back(lane.place(item, key.and_then(|key| self.ends.remove(&key))));
            }
        }
        self.finished.extend(self.on_host.drain().map(|(_, item)| item));
        self.finished.make_contiguous().sort_by_key(|item| (item.start, item.track));
        self.lanes_by_device.clear();
        self.lane_of.clear();
        self.ends.clear();
    }

    fn track(&mut self, id: u64, device: usize) -> Track {
        let lane = self.lanes.entry(id).or_insert_with(|| {
            let count = self.lanes_by_device.entry(device).or_default();
            *count += 1;
            Lane { track: Track::Lane { device, lane: *count - 1 }, open: VecDeque::new(), free_from: i64::MIN }
        });
        lane.track
    }

    fn item(&self, work: Work, track: Track, at_ns: u64, waited_ns: u64) -> Item {
        let submitted = time(at_ns) + self.offset;
        Item {
            work,
            track,
            issued: submitted - time(waited_ns),
            submitted,
            turn: submitted,
            start: submitted,
            end: None,
            device_ns: None,
        }
    }

    fn open(&mut self, lane: u64, key: Option<Key>, item: Item) {
        self.lane_of.extend(key.map(|key| (key, lane)));
        self.lanes.get_mut(&lane).expect("`track` has made it").open.push_back(Open { item, key });
        self.release_lane(lane);
    }

    fn end(&mut self, key: Key, at_ns: u64, device_ns: Option<u64>) {
        self.ends.insert(key, End { at: time(at_ns) + self.offset, device_ns });
        self.release(key);
    }

    fn release(&mut self, key: Key) {
        if let Some(&lane) = self.lane_of.get(&key) {
            self.release_lane(lane);
        } else if self.ends.contains_key(&key) && self.on_host.contains_key(&key) {
            let both = self.on_host.remove(&key).zip(self.ends.remove(&key));
            self.finished.extend(both.map(|(item, end)| Item { end: Some(end.at.max(item.start)), ..item }));
        }
    }

    fn release_lane(&mut self, id: u64) {
        let Some(lane) = self.lanes.get_mut(&id) else { return };
        while lane.open.front().is_some_and(|first| first.key.is_none_or(|key| self.ends.contains_key(&key))) {
            let Some(Open { item, key }) = lane.open.pop_front() else { return };
            key.inspect(|key| _ = self.lane_of.remove(key));
            let end = key.and_then(|key| self.ends.remove(&key));
            // If the next item was seen to end first, this one had ended by then too.
            let next = lane.open.front().and_then(|next| self.ends.get(&next.key?)).map_or(i64::MAX, |next| next.at);
            self.finished.push_back(lane.place(item, end.map(|end| End { at: end.at.min(next), ..end })));
        }
    }
}

impl Lane {
    fn place(&mut self, item: Item, end: Option<End>) -> Item {
        let by_device = end.and_then(|end| Some(end.at - time(end.device_ns?))).unwrap_or(i64::MIN);
        let turn = item.submitted.max(self.free_from);
        let (start, device_ns) = (turn.max(by_device), end.and_then(|end| end.device_ns));
        let placed = Item { turn, start, end: end.map(|end| end.at.max(start)), device_ns, ..item };
        self.free_from = placed.span()[1];
        placed
    }
}
