//! The syntax tree of a read-only query.

use crate::value::Comparison;

pub use crate::span::Span;
pub use crate::value::Arithmetic;
use crate::value::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

/// One list of clauses, or several joined by UNION.
#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub parts: Vec<Vec<Clause>>,
    /// UNION and not UNION ALL.
    pub distinct: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Clause {
    Match(Match),
    Unwind(Box<Expr>, Name),
    With(Box<Projection>),
    Return(Box<Projection>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    pub optional: bool,
    pub patterns: Vec<Pattern>,
    pub filter: Option<Box<Expr>>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Projection {
    pub distinct: bool,
    pub star: bool,
    pub items: Vec<(Expr, Option<Name>)>,
    /// Each key, and whether it descends.
    pub order: Vec<(Expr, bool)>,
    pub skip: Option<Expr>,
    pub limit: Option<Expr>,
    pub filter: Option<Expr>,
    pub span: Span,
}

/// `edges[i]` joins `nodes[i]` and `nodes[i + 1]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    pub variable: Option<Name>,
    pub search: PathSearch,
    pub nodes: Vec<Element>,
    pub edges: Vec<EdgePattern>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathSearch {
    Every,
    OneShortest,
    AllShortest,
}

/// Groups of labels or types. An element needs one from each group.
pub type Labels = Vec<Vec<Name>>;

/// What stands between a node's or an edge's brackets.
#[derive(Clone, Debug, PartialEq)]
pub struct Element {
    /// The parser names an anonymous element; see [`is_hidden`].
    pub variable: Name,
    pub labels: Labels,
    pub properties: Vec<(Name, Expr)>,
    pub filter: Option<Expr>,
}

/// Starts the names of variables that the user did not write.
pub const HIDDEN: char = '\0';

pub fn is_hidden(variable: &str) -> bool {
    variable.starts_with(HIDDEN)
}

#[derive(Clone, Debug, PartialEq)]
pub struct EdgePattern {
    pub element: Element,
    pub direction: Direction,
    /// The least and greatest length, if it varies.
    pub length: Option<(usize, Option<usize>)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Right,
    Left,
    Either,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: Kind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Literal(Value),
    /// An index into the statement's parameters.
    Parameter(usize),
    Variable(String),
    Property(Box<Expr>, Name),
    List(Vec<Expr>),
    Map(Vec<(Name, Expr)>),
    /// `n {.*, key: value}`
    MapWithAll(Box<Expr>, Vec<(Name, Expr)>),
    /// `n {.name, key: value}`, which is null where `n` is.
    MapOf(Box<Expr>, Vec<(Name, Expr)>),
    Index(Box<Expr>, Box<Expr>),
    Slice(Box<Expr>, Option<Box<Expr>>, Option<Box<Expr>>),
    Not(Box<Expr>),
    Negate(Box<Expr>),
    IsNull(Box<Expr>),
    HasLabels(Box<Expr>, Labels),
    Logic(Logic, Vec<Expr>),
    Binary(Binary, Box<Expr>, Box<Expr>),
    Case {
        subject: Option<Box<Expr>>,
        branches: Vec<(Expr, Expr)>,
        otherwise: Option<Box<Expr>>,
    },
    /// `count(*)` has no arguments.
    Call(Call),
    Comprehension(Box<Comprehension>),
    /// The comprehension's `body` is the predicate.
    Quantified(Quantifier, Box<Comprehension>),
    Reduce {
        accumulator: Name,
        initial: Box<Expr>,
        each: Box<Comprehension>,
    },
    Subquery(Subquery, Query),
    /// `[(a)-->(b) | b.name]`
    PatternComprehension(Match, Box<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub name: Name,
    pub distinct: bool,
    pub arguments: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Comprehension {
    pub variable: Name,
    pub list: Expr,
    pub filter: Option<Expr>,
    pub body: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Logic {
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binary {
    Compare(Comparison),
    Arithmetic(Arithmetic),
    Text(TextTest),
    In,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TextTest {
    StartsWith,
    EndsWith,
    Contains,
    Like,
    ILike,
    Matches,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantifier {
    All,
    Any,
    None,
    Single,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subquery {
    Exists,
    /// A bare pattern, which tests existence but which `size` counts.
    Pattern,
    Count,
    Collect,
}

impl Name {
    pub fn to_variable(&self) -> Expr {
        Expr { kind: Kind::Variable(self.text.clone()), span: self.span }
    }
}

impl Expr {
    /// The subexpressions that see the same variables as this one.
    pub fn children(&self) -> Vec<&Expr> {
        match &self.kind {
            Kind::Literal(_)
            | Kind::Parameter(_)
            | Kind::Variable(_)
            | Kind::Subquery(..)
            | Kind::PatternComprehension(..) => vec![],
            Kind::Property(only, _)
            | Kind::Not(only)
            | Kind::Negate(only)
            | Kind::IsNull(only)
            | Kind::HasLabels(only, _) => vec![only],
            Kind::List(items) | Kind::Logic(_, items) | Kind::Call(Call { arguments: items, .. }) => {
                items.iter().collect()
            }
            Kind::Map(entries) => entries.iter().map(|entry| &entry.1).collect(),
            Kind::MapOf(of, entries) | Kind::MapWithAll(of, entries) => {
                entries.iter().map(|entry| &entry.1).chain([&**of]).collect()
            }
            Kind::Index(left, right) | Kind::Binary(_, left, right) => vec![left, right],
            Kind::Slice(list, from, to) => {
                [Some(&**list), from.as_deref(), to.as_deref()].into_iter().flatten().collect()
            }
            Kind::Case { subject, branches, otherwise } => {
                let branches = branches.iter().flat_map(|(when, then)| [when, then]);
                subject.as_deref().into_iter().chain(branches).chain(otherwise.as_deref()).collect()
            }
            Kind::Comprehension(each) | Kind::Quantified(_, each) => vec![&each.list],
            Kind::Reduce { initial, each, .. } => vec![initial, &each.list],
        }
    }
}
