//! Every transition of the state machine.

use crate::base::error::{Error, ErrorKind};
use crate::library::queue::state::{Evidence, News, State};

const NEWS: [News; 5] = [News::Ended, News::EndedInDoubt, News::Refused, News::NoAnswer, News::DeadEnd];

#[test]
fn no_news_changes_an_answer_or_frees_memory_too_soon() {
    for (state, news) in State::ALL.into_iter().flat_map(|state| NEWS.map(|news| (state, news))) {
        let (next, case) = (state.after(news), format!("{state:?} after {news:?}"));
        assert!(next != State::Pending, "{case}");
        assert_eq!(
            next == State::Done,
            state == State::Done || (state, news) == (State::Pending, News::Ended),
            "{case}"
        );
        assert!(state.may_change() || next == state, "{case}");
        let was_seen_to_end = state != State::Stranded && matches!(news, News::Ended | News::EndedInDoubt);
        assert_eq!(next.commands_may_run(), state.commands_may_run() && !was_seen_to_end, "{case}");
    }
}

#[test]
fn the_diagram_shows_every_transition_and_no_other() {
    let mut drawn: Vec<_> = include_str!("../../../../docs/contributing/architecture.md")
        .lines()
        .map(str::trim)
        .filter(|line| line.contains(" --> ") && !line.contains("[*]"))
        .collect();
    let mut real = Vec::new();
    for (from, to) in State::ALL.into_iter().flat_map(|from| State::ALL.map(|to| (from, to))) {
        let causes: Vec<_> =
            NEWS.iter().filter(|&&news| from.after(news) == to).map(|news| format!("{news:?}")).collect();
        if from != to && !causes.is_empty() {
            real.push(format!("{from:?} --> {to:?}: {}", causes.join(", ")));
        }
    }
    drawn.sort_unstable();
    real.sort_unstable();
    assert_eq!(drawn, real);
}

#[test]
fn only_a_signal_with_nothing_amiss_is_a_good_end() {
    let cause = || Error::new(ErrorKind::DeviceLost, "lost");
    for signal in [Ok(true), Ok(false), Err(cause())] {
        for [halts, awaits_stranded, is_doubted] in (0..8).map(|bits| [1, 2, 4].map(|bit| bits & bit != 0)) {
            let (has_signal, is_running) = (matches!(signal, Ok(true)), matches!(signal, Ok(false)));
            let evidence = Evidence {
                signal: signal.clone(),
                halt: halts.then(cause),
                awaits_stranded: awaits_stranded.then(cause),
            };
            let news = evidence.news(|| is_doubted.then(cause)).map(|(news, cause)| (news, cause.is_some()));
            assert_eq!(news == Some((News::Ended, false)), has_signal && !halts && !is_doubted);
            assert_eq!(news == Some((News::DeadEnd, true)), !has_signal && (halts || awaits_stranded));
            assert_eq!(news.is_none(), is_running && !halts && !awaits_stranded);
        }
    }
}
