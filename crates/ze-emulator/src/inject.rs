//! The text form of the faults. `docs/contributing/emulator.md` lists them.

use crate::entry::{GATE, Injection};
use crate::faults::{Faults, Loss, METHOD_WORDS, PeerFault};
use crate::{lock, scheduler, state};

const PEER_FAULTS: [(&str, PeerFault); 12] = [
    ("unmappable", PeerFault::Unmappable),
    ("compressed", PeerFault::Compressed),
    ("one-way", PeerFault::OneWay),
    ("refuse", PeerFault::Refuse),
    ("silent", PeerFault::Silent),
    ("garble-one-way", PeerFault::GarbleOneWay),
    ("garble-push", PeerFault::GarblePush),
    ("garble-large", PeerFault::GarbleLarge),
    ("garble-kernel", PeerFault::GarbleKernel),
    ("garble-huge", PeerFault::GarbleHuge),
    ("lose", PeerFault::Lose),
    ("hang", PeerFault::Hang),
];

/// Applies a comma-separated list of faults.
pub fn apply(list: &str) -> Result<(), String> {
    let outcome = list.split(',').map(str::trim).filter(|fault| !fault.is_empty()).try_for_each(|fault| {
        let (name, value) = fault.split_once('=').unwrap_or((fault, ""));
        apply_one(name.trim(), value.trim())
            .ok_or(format!("{fault:?} is not a fault; docs/contributing/emulator.md lists them"))
    });
    scheduler::wake_all();
    outcome
}

fn number(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or_else(|| text.parse().ok(), |hex| u64::from_str_radix(hex, 16).ok())
}

fn apply_one(name: &str, value: &str) -> Option<()> {
    let mut state = state::get();
    let device = || number(value).map(|number| number as usize);
    match name {
        "fail" | "fail-from" => {
            let (only, nth) = value.rsplit_once(':').map_or((None, value), |(call, nth)| (Some(call.to_owned()), nth));
            lock(&GATE).injection =
                Some(Injection { only, skip: number(nth)?.checked_sub(1)?, lasting: name == "fail-from" });
        }
        "block" => {
            let gate = &mut *lock(&GATE);
            (gate.call_to_hold, gate.is_holding) = (Some(value.into()), true);
        }
        "teardown" => lock(&GATE).torn_down = true,
        "clear" => {
            let gate = &mut *lock(&GATE);
            (gate.injection, gate.call_to_hold, gate.is_holding) = (None, None, false);
            state.faults = Faults { lost: std::mem::take(&mut state.faults.lost), ..Faults::default() };
        }
        "stall" => state.faults.stalled.push(device()?),
        "broken-driver" => state.faults.broken_driver = Some(device()?),
        "busy" => state.faults.busy.push(device()?),
        "copies-busy" => state.faults.copies_busy.push(device()?),
        "reset" => scheduler::lose_device(&mut state, device()?, Loss::Reset),
        "lose" => scheduler::lose_device(&mut state, device()?, Loss::Loud),
        "lose-silently" => scheduler::lose_device(&mut state, device()?, Loss::Silent),
        "lose-after" => state.faults.lose_after = Some(number(value)?),
        "peer" => state.faults.peer = Some(PEER_FAULTS.iter().find(|(known, _)| *known == value)?.1),
        "garble" => {
            let known = |(word, words): (&str, &[&'static str])| words.iter().find(|known| **known == word).copied();
            let method: Vec<_> = value.splitn(3, ':').zip(METHOD_WORDS).map(known).collect::<Option<_>>()?;
            state.faults.garbled.push(method.try_into().ok()?);
        }
        "clock" => {
            state.faults.clock =
                value.split_once(':').and_then(|(next, step)| number(next).zip(number(step))).map(Some)?
        }
        _ if !value.is_empty() => return None,
        "block-appends" => state.faults.block_appends = true,
        "newest-first" => state.faults.newest_first = true,
        "late-host-writes" => state.faults.late_host_writes = true,
        "host-short-cuts" => state.faults.host_short_cuts = true,
        "garble-ordinary" => state.faults.garble_ordinary = true,
        "broken-kernels" => state.faults.broken_kernels = true,
        "no-compiler" => state.faults.no_compiler = true,
        "wrong-version" => state.faults.wrong_version = true,
        "no-host-memory" => state.faults.no_host_memory = true,
        "no-device-memory" => state.faults.no_device_memory = true,
        "no-host-imports" => state.faults.no_host_imports = true,
        "copy-group-first" => state.faults.copy_group_first = true,
        "imported-host" => state.faults.imported_host = true,
        _ => return None,
    }
    Some(())
}
