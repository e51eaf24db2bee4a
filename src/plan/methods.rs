//! A method is a strategy on an engine.

use crate::base::words::{Engine, Strategy};

/// A set of methods. `Plain` stands for `Rows` too, since both are 1D copies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Methods(pub u8);

impl Methods {
    pub const ALL: Self = Self(0b11111);

    /// The copy engine's come first, so that it wins a tie.
    const EACH: [(Engine, Strategy); 5] = [
        (Engine::Copy, Strategy::Plain),
        (Engine::Copy, Strategy::Region),
        (Engine::Compute, Strategy::Plain),
        (Engine::Compute, Strategy::Region),
        (Engine::Compute, Strategy::Kernel),
    ];

    pub fn iter(self) -> impl Iterator<Item = (Engine, Strategy)> {
        Self::EACH.into_iter().enumerate().filter(move |(bit, _)| self.0 >> bit & 1 == 1).map(|(_, method)| method)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn has(self, engine: Engine, strategy: Strategy) -> bool {
        self.iter().any(|method| method == (engine, strategy))
    }

    pub fn filter(self, keep: impl Fn(Engine, Strategy) -> bool) -> Self {
        let kept = Self::EACH.into_iter().enumerate().filter(|&(_, (engine, strategy))| keep(engine, strategy));
        Self(self.0 & kept.map(|(bit, _)| 1 << bit).sum::<u8>())
    }

    /// Like [`Self::filter`], unless that would leave none.
    pub fn prefer(self, keep: impl Fn(Engine, Strategy) -> bool) -> Self {
        Some(self.filter(keep)).filter(|kept| !kept.is_empty()).unwrap_or(self)
    }
}
