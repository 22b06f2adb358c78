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
    Subquery(CallSubquery),
    Procedure(Box<Procedure>),
}

/// `CALL { }`
#[derive(Clone, Debug, PartialEq)]
pub struct CallSubquery {
    pub optional: bool,
    pub scope: Scope,
    pub query: Query,
    pub span: Span,
}

/// The outer variables that a `CALL { }` sees.
#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    /// Those that its first clause names, if that is a WITH.
    LeadingWith,
    /// `CALL (*) { }`
    All,
    /// `CALL (a, b) { }`
    Only(Vec<Name>),
}

/// `CALL name(...) YIELD ... WHERE ...`
#[derive(Clone, Debug, PartialEq)]
pub struct Procedure {
    pub call: Call,
    /// Each column and its variable. With none, every column is yielded.
    pub yields: Vec<(Name, Name)>,
    pub filter: Option<Expr>,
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

/// A condition on a node's labels or an edge's type.
#[derive(Clone, Debug, PartialEq)]
pub enum Labels {
    Name(Name),
    Not(Box<Labels>),
    /// With no operands, as for `%` or for no labels at all, it holds of everything.
    All(Vec<Labels>),
    Any(Vec<Labels>),
}

impl Labels {
    pub const EVERY: Self = Self::All(vec![]);

    /// Every name in it.
    pub fn names(&self) -> Vec<&Name> {
        match self {
            Self::Name(name) => vec![name],
            Self::Not(operand) => operand.names(),
            Self::All(operands) | Self::Any(operands) => operands.iter().flat_map(Self::names).collect(),
        }
    }

    /// Groups of names, such that whatever passes has a name from each.
    pub fn groups(&self) -> Vec<Vec<Name>> {
        match self {
            Self::Name(name) => vec![vec![name.clone()]],
            Self::Not(_) => vec![],
            Self::All(operands) => operands.iter().flat_map(Self::groups).collect(),
            Self::Any(operands) => {
                let firsts: Option<Vec<_>> =
                    operands.iter().map(|it| it.groups().into_iter().next()).collect();
                firsts.map(|firsts| firsts.concat()).into_iter().collect()
            }
        }
    }

    /// Whether its [`Self::groups`] say all that it does.
    pub fn is_plain(&self) -> bool {
        match self {
            Self::Name(_) => true,
            Self::Not(_) => false,
            Self::All(operands) => operands.iter().all(Self::is_plain),
            Self::Any(operands) => operands.iter().all(|it| matches!(it, Self::Name(_))),
        }
    }
}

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

pub const SUBJECT: &str = "\0subject";

pub fn is_hidden(variable: &str) -> bool {
    variable.starts_with(HIDDEN)
}

#[derive(Clone, Debug, PartialEq)]
pub struct EdgePattern {
    pub element: Element,
    pub direction: Direction,
    /// The least and greatest length, if it varies.
    pub length: Option<(usize, Option<usize>)>,
    /// For a quantified path pattern, the one pattern that is repeated. `length` then counts repeats.
    pub repeated: Option<Box<Match>>,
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
    /// With a subject, the branches' conditions read it as the variable [`SUBJECT`].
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

impl Projection {
    /// `*`
    pub fn of_all(span: Span) -> Self {
        let (items, order, skip, limit, filter) = Default::default();
        Self { distinct: false, star: true, items, order, skip, limit, filter, span }
    }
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
