//! Every combination of list kind, profiling, waits and commands, against a model of what a list promises.

use crate::plan::*;

/// One step's appends, and the number of events that it was given.
fn appends(rules: Rules, commands: usize) -> Vec<Append<usize>> {
    let mut all = Vec::new();
    let keep = |append| {
        all.push(append);
        Ok::<_, ()>(())
    };
    sequence(rules, 0..commands, keep).unwrap();
    all
}

/// For each append, as a set of bits, the appends that must have ended before it starts. Bit 63 stands for the step's
/// own events. Without the in-order flag only barriers order anything, and one with events waits for those alone.
fn predecessors(all: &[Append<usize>], in_order: bool) -> Vec<u64> {
    let mut before: Vec<u64> = Vec::new();
    for (index, append) in all.iter().enumerate() {
        let follows = |earlier: usize| {
            in_order
                || all[earlier].command.is_none()
                || (append.command.is_none() && append.waits == Waits::Nothing)
                || (append.waits == Waits::Gate && all[earlier].signal == Some(Signal::Gate))
        };
        let own = u64::from(append.waits == Waits::All) << 63;
        before.push(
            (0..index)
                .filter(|&earlier| follows(earlier))
                .fold(own, |set, earlier| set | 1 << earlier | before[earlier]),
        );
    }
    before
}

fn every_rule() -> impl Iterator<Item = Rules> {
    (0..8).flat_map(|bits| {
        [0, 1, 2, 4096].map(|waits| Rules {
            in_order: bits & 1 != 0,
            timed: bits & 2 != 0,
            guarded: bits & 4 != 0,
            waits,
        })
    })
}

#[test]
fn every_step_waits_before_it_starts_and_signals_after_it_has_ended() {
    for (rules, count) in every_rule().flat_map(|rules| (0..6).map(move |count| (rules, count))) {
        let (all, context) = (appends(rules, count), format!("{count} commands under {rules:?}"));
        let before = predecessors(&all, rules.in_order);
        let commands: Vec<_> = (0..all.len()).filter(|&index| all[index].command.is_some()).collect();
        assert!(all.iter().filter_map(|append| append.command).eq(0..count), "{context}");
        let signalling = |signal| (0..all.len()).filter(|&index| all[index].signal == Some(signal)).collect::<Vec<_>>();
        let has_ended_at = |later: usize, earlier: usize| later == earlier || before[later] >> earlier & 1 == 1;

        let [end] = signalling(Signal::End)[..] else { panic!("not one end: {context}") };
        assert!((0..all.len()).all(|index| has_ended_at(end, index)), "{context}");
        for &index in commands.iter().chain([&end]) {
            assert_eq!(before[index] >> 63 == 1, rules.waits > 0, "{context}");
        }
        let gates = signalling(Signal::Gate);
        assert!(gates.iter().all(|&gate| all[gate].command.is_none()), "the CPU could signal the gate: {context}");
        for &index in commands.iter().skip(1).filter(|_| rules.guarded && rules.in_order) {
            assert!(all[index].waits == Waits::Gate && gates[0] < index, "a short cut: {context}");
        }
        assert!(
            rules.waits < 2 || all.iter().filter(|append| append.waits == Waits::All).count() == 1,
            "quadratic: {context}"
        );

        let timers = [signalling(Signal::First), signalling(Signal::Last)].concat();
        assert_eq!(timers.len(), if rules.timed { count.min(2) } else { 0 }, "{context}");
        for &index in commands.iter().filter(|_| rules.timed) {
            assert!(has_ended_at(index, timers[0]) && has_ended_at(timers[timers.len() - 1], index), "{context}");
        }
        let needs_no_barrier = !rules.timed && (count == 1 || (count > 1 && rules.in_order && !rules.guarded));
        assert_eq!(all.len() == count, needs_no_barrier, "{context}");
    }
}

#[test]
fn a_refusal_ends_the_sequence() {
    for rules in every_rule() {
        for accepted in 0..appends(rules, 3).len() {
            let mut calls = 0;
            let outcome = sequence(rules, 0..3, |_| {
                calls += 1;
                if calls > accepted { Err(()) } else { Ok(()) }
            });
            assert_eq!((outcome, calls), (Err(()), accepted + 1));
        }
    }
}
