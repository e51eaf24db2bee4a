//! What tests can do to the machine, and ask of it, in words.

use crate::counts::Counts;
use crate::machine::Machine;
use crate::model::Engine;
use crate::settings::{Peers, one_of};

type Counter = fn(&Counts) -> u64;

const COUNTERS: [(&str, Counter); 8] = [
    ("launches", |counts| counts.launches),
    ("blits", |counts| counts.blits),
    ("waits", |counts| counts.waits),
    ("instructions", |counts| counts.instructions),
    ("messages", |counts| counts.messages),
    ("threads", |counts| counts.threads),
    ("dropped", |counts| counts.dropped),
    ("faults", |counts| counts.faults),
];

/// The engines that fit all the words, such as `1` and `copy`. No word means all of them.
fn engines(machine: &Machine, words: &[&str]) -> Result<Vec<(usize, Engine)>, String> {
    let fits = |(card, engine): &(usize, Engine), word: &&str| {
        *word == card.to_string() || *word == engine.to_string() || (*word == "copy" && *engine != Engine::Compute)
    };
    let all = machine.counts.keys().copied();
    let found: Vec<_> = all.filter(|engine| words.iter().all(|word| fits(engine, word))).collect();
    if found.is_empty() { Err(format!("there is no engine {:?}", words.join(" "))) } else { Ok(found) }
}

/// Takes orders such as `hold 0 compute`, `release`, `reset 1` and `peers off`, with semicolons between them.
pub fn obey(machine: &mut Machine, orders: &str) -> Result<(), String> {
    for order in orders.split(';') {
        match order.split_whitespace().collect::<Vec<_>>()[..] {
            [] => {}
            ["hold", ref place @ ..] => machine.held.extend(engines(machine, place)?),
            ["release", ref place @ ..] => {
                let released = engines(machine, place)?;
                machine.held.retain(|engine| !released.contains(engine));
            }
            ["reset", card] => engines(machine, &[card])?.into_iter().for_each(|(card, _)| machine.reset(card)),
            ["peers", mode] => machine.settings.peers = one_of(mode, &Peers::NAMES)?,
            _ => return Err(format!("{order:?} is none of hold, release, reset CARD and peers MODE")),
        }
    }
    Ok(())
}

/// Answers questions such as `blits` and `launches 0 compute`.
pub fn count(machine: &Machine, question: &str) -> Result<u64, String> {
    let words: Vec<_> = question.split_whitespace().collect();
    let (name, place) = words.split_first().ok_or("no count is named")?;
    let counter = one_of(name, &COUNTERS)?;
    Ok(engines(machine, place)?.iter().map(|engine| counter(&machine.counts[engine])).sum())
}

/// A line for each engine that has done anything.
pub fn summary(machine: &Machine) -> impl Iterator<Item = String> {
    machine.counts.iter().filter(|(_, counts)| **counts != Counts::default()).map(|((card, engine), counts)| {
        let figures = COUNTERS.map(|(name, counter)| format!("{} {name}", counter(counts)));
        format!("card {card} {engine}: {}", figures.join(", "))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;

    #[test]
    fn words_narrow_the_engines_down() {
        let mut machine = Machine::new(Settings::of("pvc")).unwrap();
        machine.counts.values_mut().for_each(|counts| counts.blits = 1);
        let answers = ["blits", "blits 1", "blits copy", "blits 0 copy8"].map(|question| count(&machine, question));
        assert_eq!(answers, [Ok(20), Ok(10), Ok(18), Ok(1)]);
        obey(&mut machine, "hold 1; release copy").unwrap();
        assert_eq!(Vec::from_iter(machine.held), [(1, Engine::Compute)]);
    }

    #[test]
    fn a_slip_is_an_error_and_never_zero() {
        let mut machine = Machine::new(Settings::of("a770")).unwrap();
        for question in ["", "blit", "blits 2", "blits copy1"] {
            assert!(count(&machine, question).is_err(), "{question}");
        }
        assert!(obey(&mut machine, "pause").is_err());
    }
}
