//! The one state machine. Every step of every request has a state, and a request's is that of its last step.
//!
//! `docs/contributing/architecture.md` has the diagram, and `tests/library/states.rs` tries every transition.

/// What has become of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// The driver has its commands.
    Pending,
    /// Its commands have ended, and its bytes are right.
    Done,
    /// Its commands have ended, and its bytes cannot be trusted.
    Failed,
    /// It has failed, and its commands may still run. Its native event may yet be signalled.
    Abandoned,
    /// It has failed, and its commands may still run. Nothing more will be learnt of it, so nobody may wait for it.
    Stranded,
}

/// What has been learnt of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum News {
    /// Its event is signalled, its devices are alive, and nothing that it waited for has failed.
    Ended,
    /// Its event is signalled, but not all of that holds. A reset can signal commands that never ran.
    EndedInDoubt,
    /// The driver took some of its commands, and refused the next.
    Refused,
    /// The driver does not say whether it has ended, or says so where that cannot be believed: on a lost
    /// device, or behind a stranded step.
    NoAnswer,
    /// Its event is not signalled, and its device is lost or waits for a stranded step.
    DeadEnd,
}

impl State {
    pub const ALL: [Self; 5] = [Self::Pending, Self::Done, Self::Failed, Self::Abandoned, Self::Stranded];

    pub fn after(self, news: News) -> Self {
        match (self, news) {
            (Self::Done | Self::Failed | Self::Stranded, _) => self,
            (Self::Pending, News::Ended) => Self::Done,
            (_, News::Ended | News::EndedInDoubt) => Self::Failed,
            (_, News::Refused | News::NoAnswer) => Self::Abandoned,
            (_, News::DeadEnd) => Self::Stranded,
        }
    }

    /// Whether it is worth asking the driver again.
    pub fn may_change(self) -> bool {
        matches!(self, Self::Pending | Self::Abandoned)
    }

    /// Whether its memory must be kept.
    pub fn commands_may_run(self) -> bool {
        matches!(self, Self::Pending | Self::Abandoned | Self::Stranded)
    }
}
