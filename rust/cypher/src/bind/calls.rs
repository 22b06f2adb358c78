//! Turning Rust functions into DataFusion calls, and values of one type into another.

use std::sync::Arc;

use crate::expressions::{Closure, Shape};
use crate::value::exact_cast;
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::logical_expr::{ColumnarValue, Volatility};
use itertools::Itertools;
use mmkg_fusion::one_value_or_all;

use super::kernels::{Kernel, list_keys, unary};
use super::{Binder, Typed};
use crate::error::Result;
use crate::syntax::Span;
use crate::value::{Kinds, Type, Value, decode, decoded_bytes, encode};

/// The function that is null when any of its arguments is, and otherwise `body`.
pub(crate) fn strictly(body: impl Fn(&[&Value]) -> Result<Value>) -> impl Fn(&[&Value]) -> Result<Value> {
    move |values| if values.iter().any(|value| value.is_null()) { Ok(Value::Null) } else { body(values) }
}

impl Typed {
    /// A call of `body(arguments, rows)`. With only constant arguments it runs on one row.
    pub fn computed(
        name: &str,
        arguments: Vec<Self>,
        (ty, arrow): (Type, DataType),
        body: impl Fn(&[ColumnarValue], usize) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::derived(arguments, ty, arrow.clone(), |arguments, volatility| {
            Closure::call(name, arguments, arrow, volatility, move |arguments, rows| match volatility {
                Volatility::Volatile => Ok(body(arguments, rows)?.into()),
                _ => one_value_or_all(arguments, rows, |rows| Ok(body(arguments, rows)?)),
            })
        })
    }

    /// The same call, of which the planner may assume `shape`.
    pub fn shaped(self, shape: Shape) -> Self {
        Self { expr: Closure::shaped(self.expr, shape), ..self }
    }

    /// A function of whole arrays, which gives `ty` in its usual Arrow type.
    pub fn of_arrays(
        name: &str,
        arguments: Vec<Self>,
        ty: Type,
        body: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::computed(name, arguments, (ty.clone(), ty.arrow()), move |arguments, rows| {
            body(&arguments.iter().map(|argument| argument.to_array(rows)).collect::<Result<Vec<_>, _>>()?)
        })
    }
}

impl Binder<'_> {
    /// A function of one row's values.
    pub(crate) fn of_values(
        &self,
        name: &str,
        arguments: Vec<Typed>,
        ty: Type,
        span: Span,
        body: impl Fn(&[&Value]) -> Result<Value> + Send + Sync + 'static,
    ) -> Result<Typed> {
        self.vectorised(name, arguments, ty, span, None, body)
    }

    /// The same, but a batch goes through `kernel` if that takes it. `body` decides the rest, and
    /// words every error.
    pub(crate) fn vectorised(
        &self,
        name: &str,
        arguments: Vec<Typed>,
        ty: Type,
        span: Span,
        kernel: Option<Kernel>,
        body: impl Fn(&[&Value]) -> Result<Value> + Send + Sync + 'static,
    ) -> Result<Typed> {
        let types: Vec<_> = arguments.iter().map(|argument| argument.ty.clone()).collect();
        let (guard, returns) = (self.context.run.guard.clone(), ty.clone());
        let compute = move |arguments: &[ColumnarValue], rows: usize| -> Result<ArrayRef> {
            if let Some(computed) = kernel.as_ref().and_then(|kernel| kernel(arguments)) {
                return Ok(computed);
            }
            let decoded = |(argument, ty): (&ColumnarValue, _)| {
                let array = argument.to_array(1)?;
                guard.admit(decoded_bytes(&array))?;
                decode(&array, ty)
            };
            let columns: Vec<_> = arguments.iter().zip(&types).map(decoded).try_collect()?;
            let (mut results, mut row_values) = (Vec::with_capacity(rows), Vec::with_capacity(columns.len()));
            let (mut bytes, mut meter) = (0, guard.meter());
            for row in 0..rows {
                row_values.clear();
                row_values.extend(columns.iter().map(|column| column.get(row).unwrap_or(&column[0])));
                let result = body(&row_values)?;
                let weight = result.weigh()?;
                bytes += weight;
                // Encoding makes a second copy.
                meter.spend(
                    weight + row_values.iter().map(|value| value.breadth()).sum::<usize>(),
                    2 * bytes,
                )?;
                results.push(result);
            }
            encode(&results.iter().collect_vec(), &returns)
        };
        Typed::computed(name, arguments, (ty.clone(), ty.arrow()), move |arguments, rows| {
            compute(arguments, rows).map_err(|error| error.at(span))
        })
    }

    /// A function of one row's values that is null when any of them is.
    pub(crate) fn strict(
        &self,
        name: &str,
        arguments: Vec<Typed>,
        ty: Type,
        span: Span,
        body: impl Fn(&[&Value]) -> Result<Value> + Send + Sync + 'static,
    ) -> Result<Typed> {
        self.of_values(name, arguments, ty, span, strictly(body))
    }

    /// The same values as `ty`, in its usual Arrow type. A value that is not of `ty` fails the query.
    pub(crate) fn coerce(&self, value: Typed, ty: &Type, span: Span) -> Result<Typed> {
        fn held_alike(from: &Type, to: &Type) -> bool {
            match (from, to) {
                (Type::List(from), Type::List(to)) => held_alike(from, to),
                _ => *to == Type::Any && from.is_serialised() || from.kinds() == to.kinds(),
            }
        }
        let (arrow, is_similarity) = (ty.arrow(), value.is_similarity);
        let coerced = if value.arrow == arrow && held_alike(&value.ty, ty) {
            Typed { ty: ty.clone(), ..value }
        } else if value.ty == *ty && !arrow.is_nested() && !ty.is_serialised() && *ty != Type::Null {
            Typed::of_arrays("cast", vec![value], ty.clone(), move |arrays| {
                Ok(exact_cast(&arrays[0], &arrow)?)
            })?
            .shaped(Shape::KeepsOrder)
        } else {
            self.of_values("convert", vec![value], ty.clone(), span, |values| Ok(values[0].clone()))?
        };
        Ok(Typed { is_similarity, ..coerced })
    }

    /// The values in one type. Stored columns that already agree are left as they are.
    pub(crate) fn unify(&self, values: Vec<Typed>, span: Span) -> Result<Vec<Typed>> {
        if values.iter().map(|value| (&value.ty, &value.arrow)).all_equal() {
            return Ok(values);
        }
        let ty = Type::unify_all(values.iter().map(|value| &value.ty));
        values.into_iter().map(|value| self.coerce(value, &ty, span)).collect()
    }

    pub(crate) fn as_predicate(&self, value: Typed, user: &str, span: Span) -> Result<Typed> {
        self.coerce(value.expect(Kinds::BOOL, user, span)?, &Type::Bool, span)
    }

    /// A node or edge as a bare element. `kinds` is one or the other.
    pub(crate) fn as_element(&self, value: Typed, kinds: Kinds, user: &str, span: Span) -> Result<Typed> {
        let catalog = self.context.catalog;
        match value.expect(kinds, user, span)? {
            known if matches!(known.ty, Type::Node(_) | Type::Edge(_)) => Ok(known),
            other if kinds == Kinds::EDGE => self.coerce(other, &Type::Edge(catalog.edge_tables()), span),
            other => self.coerce(other, &Type::Node(catalog.node_tables()), span),
        }
    }

    /// A list in some Arrow list type.
    pub(crate) fn as_list(&self, value: Typed, user: &str, span: Span) -> Result<Typed> {
        match value.expect(Kinds::LIST, user, span)? {
            list if matches!(list.ty, Type::List(_)) => Ok(list),
            other => self.coerce(other.clone(), &Type::list(other.ty.item()), span),
        }
    }

    /// A value that Arrow sorts and groups as Cypher does this one.
    pub(crate) fn as_key(&self, value: Typed, span: Span) -> Result<Typed> {
        match value.ty {
            // The kernels give neither NaN nor -0.0.
            Type::Float if !(value.is_similarity && value.arrow == DataType::Float32) => {
                let floats = self.coerce(value, &Type::Float, span)?;
                let one_zero_one_nan = |it: f64| if it.is_nan() { f64::NAN.abs() } else { it + 0.0 };
                Typed::of_arrays("key", vec![floats], Type::Float, move |arrays| {
                    Ok(Arc::new(
                        arrays[0].as_primitive::<Float64Type>().unary::<_, Float64Type>(one_zero_one_nan),
                    ))
                })
                .map(|key| key.shaped(Shape::KeepsOrder))
            }
            Type::Null => Ok(Typed::null()),
            _ if Self::has_byte_key(&value.ty) => {
                let body = strictly(|values| Ok(Value::Bytes(values[0].sort_key())));
                self.vectorised("key", vec![value], Type::Bytes, span, Some(unary(list_keys)), body)
            }
            _ => Ok(value),
        }
    }

    /// Whether [`Self::as_key`] gives bytes, from which the value cannot be had back.
    pub(crate) fn has_byte_key(ty: &Type) -> bool {
        ty.is_serialised() || matches!(ty, Type::List(_))
    }
}
