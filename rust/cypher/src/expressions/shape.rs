//! What the planner may assume of a function, whose body it cannot see.

/// How a result moves as one argument rises and the others stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slope {
    /// It never falls.
    Rises,
    /// It never rises.
    Falls,
    /// It does only one of those, and the other arguments decide which.
    Either,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Opaque,
    /// Its results sort exactly as its only argument does.
    KeepsOrder,
    /// It cannot fail, and has these slopes in its first arguments. Bounds on those bound its result.
    Monotone(&'static [Slope]),
    /// The logistic function of the greater of its two arguments, or of the one that is not null.
    Likelihood,
    /// `list[from..to]`.
    Slice,
    /// `list[index]`, or with no index the first item.
    Item,
    NeverNull,
}

impl Shape {
    /// It rises with its first argument.
    pub const RISING: Self = Self::Monotone(&[Slope::Rises]);
}
