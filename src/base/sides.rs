//! A value for each side of a copy.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sides<T> {
    pub source: T,
    pub dest: T,
}

impl<T> Sides<T> {
    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Sides<U> {
        Sides { source: convert(self.source), dest: convert(self.dest) }
    }

    /// The source's value, then the destination's.
    pub fn both(self) -> [T; 2] {
        [self.source, self.dest]
    }

    pub fn any(&self, holds: impl Fn(&T) -> bool) -> bool {
        holds(&self.source) || holds(&self.dest)
    }
}
