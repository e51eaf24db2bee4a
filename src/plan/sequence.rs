//! Which of a step's commands wait, which signal, and where barriers go.
//!
//! Where it can, the first command waits and the last signals, so that a step costs no call beyond its copies.

/// What the sequence depends on.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// Whether the list runs its commands in order.
    pub in_order: bool,
    /// Whether the first and the last command are timed.
    pub timed: bool,
    /// The events that the step waits for.
    pub waits: usize,
    /// Whether the commands after the first must be kept off the CPU. Intel's driver makes a small 1D copy of host
    /// memory there, unless the copy waits for an event that nobody has seen signalled. It first drains an in-order
    /// list, so the append would block for as long as an earlier command is held up.
    pub guarded: bool,
}

/// What one append waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waits {
    /// No event. A barrier then waits for all earlier commands.
    Nothing,
    /// The step's events.
    All,
    /// [`Signal::Gate`].
    Gate,
}

/// What one append signals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// That the step's events have all come. Many commands then wait for one event, and not each for many. The host
    /// does not look at it until the step has ended, so it also serves [`Rules::guarded`].
    Gate,
    /// The timer of the first command.
    First,
    /// The timer of the last, unless that is the first.
    Last,
    /// That the step is done.
    End,
}

/// One call of the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Append<C> {
    /// The command, or `None` for a barrier.
    pub command: Option<C>,
    /// What it waits for.
    pub waits: Waits,
    /// What it signals.
    pub signal: Option<Signal>,
}

/// Hands `append` the calls for one step, and stops at its first error.
pub fn sequence<C, E>(
    rules: Rules,
    commands: impl IntoIterator<Item = C>,
    mut append: impl FnMut(Append<C>) -> Result<(), E>,
) -> Result<(), E> {
    let barrier = |waits, signal| Append { command: None, waits, signal };
    let mut commands = commands.into_iter().peekable();
    let mut waits = if rules.waits > 0 { Waits::All } else { Waits::Nothing };
    let Some(mut command) = commands.next() else { return append(barrier(waits, Some(Signal::End))) };
    let several = commands.peek().is_some();
    if !rules.in_order && several && rules.waits > 1 {
        append(barrier(std::mem::replace(&mut waits, Waits::Gate), Some(Signal::Gate)))?;
    }
    let closing_barrier = rules.timed || (several && !rules.in_order);
    for index in 0u64.. {
        let next = commands.next();
        // The timed commands must really be the first and the last.
        if rules.timed && !rules.in_order && index > 0 && (index == 1 || next.is_none()) {
            append(barrier(Waits::Nothing, None))?;
        }
        let signal = match (index, &next) {
            (0, _) if rules.timed => Some(Signal::First),
            (_, None) if rules.timed => Some(Signal::Last),
            (_, None) if !closing_barrier => Some(Signal::End),
            _ => None,
        };
        append(Append { command: Some(command), waits, signal })?;
        let Some(next) = next else { break };
        if index == 0 && rules.in_order {
            waits = if rules.guarded { Waits::Gate } else { Waits::Nothing };
            if rules.guarded {
                append(barrier(Waits::Nothing, Some(Signal::Gate)))?;
            }
        }
        command = next;
    }
    if closing_barrier { append(barrier(Waits::Nothing, Some(Signal::End))) } else { Ok(()) }
}
