//! A DataFusion expression with its Cypher type.

use crate::expressions::Property;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Volatility};
use mmkg_fusion::as_call;

use crate::error::{Error, Result, refuse};
use crate::syntax::Span;
use crate::value::{Kinds, MAX_DEPTH, Type, Value, encode, too_deep};

/// Terms in one expression, counting each use of an alias in full.
pub(super) const MAX_TERMS: usize = 100_000;

/// Where a value comes from, which decides how it is compared. What is computed from several values
/// has the greatest of their origins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    /// The query's text and parameters.
    Query,
    /// The tables, but none of their floats.
    Table,
    /// The tables' `float32` values, and none of their wider ones.
    Float32,
    Float64,
}

impl Origin {
    /// The origin of a value that is read from any of some columns.
    pub fn of_columns<'a>(types: impl IntoIterator<Item = &'a DataType>) -> Self {
        let is_narrow = |data_type: &DataType| match data_type {
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                *item.data_type() == DataType::Float32
            }
            other => *other == DataType::Float32,
        };
        if types.into_iter().any(is_narrow) { Self::Float32 } else { Self::Float64 }
    }

    /// The origin of a value of `ty` that is computed from this.
    pub fn giving(self, ty: &Type) -> Self {
        // A null stands in for hidden operands; see `traits_of`.
        let has_floats = ty.contains(&|it| matches!(it, Type::Float | Type::Any | Type::Null));
        if has_floats { self } else { self.min(Self::Table) }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Typed {
    pub expr: Expr,
    pub ty: Type,
    /// [`Type::arrow`], unless the value is a stored column or part of one.
    pub arrow: DataType,
    pub terms: usize,
    pub reads_payload: bool,
    pub is_volatile: bool,
    /// Whether it runs a subquery or reads vectors.
    pub is_costly: bool,
    /// Whether it may fail on a node or an edge that the rest of the pattern would rule out.
    pub may_fail: bool,
    /// A similarity, or a float computed from one. Its nulls sort last in either direction.
    pub is_similarity: bool,
    pub origin: Origin,
}

pub(super) fn too_large() -> Error {
    Error::limit(format!("the query has more than {MAX_TERMS} terms; pass data as parameters"))
}

impl Typed {
    pub fn new(expr: Expr, ty: Type, arrow: DataType) -> Self {
        Self {
            expr,
            ty,
            arrow,
            terms: 1,
            reads_payload: false,
            is_volatile: false,
            is_costly: false,
            may_fail: false,
            is_similarity: false,
            origin: Origin::Query,
        }
    }

    /// The same value, known to be read from a table in its Arrow type.
    pub fn stored(self) -> Self {
        Self { origin: Origin::of_columns([&self.arrow]).giving(&self.ty), ..self }
    }

    pub fn literal(value: &Value) -> Result<Self> {
        Self::constant(value, Type::of(value))
    }

    pub fn constant(value: &Value, ty: Type) -> Result<Self> {
        value.weigh()?;
        let scalar = ScalarValue::try_from_array(&encode(&[value], &ty)?, 0)?;
        Ok(Self::new(Expr::Literal(scalar, None), ty.clone(), ty.arrow()))
    }

    /// How many rows a row stands for.
    pub fn weight() -> Self {
        Self::new(crate::expressions::weight(), Type::Int, DataType::Int64)
    }

    pub fn null() -> Self {
        Self::new(Expr::Literal(ScalarValue::Boolean(None), None), Type::Null, DataType::Boolean)
    }

    /// An expression built from `parts`, which passes on their cost and volatility.
    pub fn derived(
        parts: Vec<Self>,
        ty: Type,
        arrow: DataType,
        build: impl FnOnce(Vec<Expr>, Volatility) -> Expr,
    ) -> Result<Self> {
        let (depth, breadth) = ty.extent();
        let terms = 1 + parts.iter().map(|part| part.terms).sum::<usize>();
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        if terms.max(breadth) > MAX_TERMS {
            return Err(too_large());
        }
        let reads_payload = parts.iter().any(|part| part.reads_payload);
        let is_volatile = parts.iter().any(|part| part.is_volatile);
        let is_costly = parts.iter().any(|part| part.is_costly);
        let may_fail = parts.iter().any(|part| part.may_fail);
        let is_similarity = ty == Type::Float && parts.iter().any(|part| part.is_similarity);
        let origin = parts.iter().map(|part| part.origin).max().unwrap_or(Origin::Query).giving(&ty);
        let volatility = if is_volatile { Volatility::Volatile } else { Volatility::Stable };
        let expr = build(parts.into_iter().map(|part| part.expr).collect(), volatility);
        Ok(Self {
            expr,
            ty,
            arrow,
            terms,
            reads_payload,
            is_volatile,
            is_costly,
            may_fail,
            is_similarity,
            origin,
        })
    }

    /// The same value, read from a column.
    pub fn in_column(&self, column: Expr) -> Self {
        // A bare payload is fetched by whichever later expression needs its bytes.
        Self {
            expr: column,
            terms: 1,
            reads_payload: self.is_bare_payload(),
            is_volatile: false,
            is_costly: false,
            may_fail: false,
            ..self.clone()
        }
    }

    pub fn as_payload(&self) -> Option<(&Property, &Expr)> {
        as_call::<Property>(&self.expr)
            .filter(|it| it.0.is_payload())
            .map(|(property, element)| (property, &element[0]))
    }

    pub fn is_bare_payload(&self) -> bool {
        self.as_payload().is_some() || (self.reads_payload && self.is_column())
    }

    /// Whether a condition must be tested on whole matches alone, and after the others.
    pub fn waits_for_matches(&self) -> bool {
        self.reads_payload || self.is_volatile || self.may_fail
    }

    pub fn is_column(&self) -> bool {
        matches!(self.expr, Expr::Column(_))
    }

    /// Whether it is the same for every row of a run.
    pub fn is_constant(&self) -> bool {
        !self.is_volatile && !self.expr.any_column_refs()
    }

    /// Fails unless it may be one of `kinds`.
    pub fn expect(self, kinds: Kinds, user: &str, span: Span) -> Result<Self> {
        if !kinds.admits(self.ty.kinds()) {
            refuse!(at span, "{user} needs {kinds}, but got {}", self.ty.kinds());
        }
        Ok(self)
    }
}
