//! Calls of the plugin's UDFs. A node stands for its embedding.

use std::sync::Arc;

use crate::expressions::Closure;
use arrow::datatypes::DataType;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{self as df, ScalarUDF};
use itertools::Itertools;
use mmkg_fusion::{Similarity, udfs};
use mmkg_kernels::Vectors;

use super::check_count;
use crate::bind::{Binder, Origin, Typed};
use crate::error::{Error, Result, refuse};
use crate::syntax::{Call, Expr, Kind, Name, Span};
use crate::value::{Kinds, Type, Value};

fn find(name: &str) -> Option<&'static Arc<ScalarUDF>> {
    udfs().iter().find(|udf| udf.name() == name)
}

pub(super) fn bind(binder: &mut Binder, call: &Call) -> Option<Result<Typed>> {
    let udf = find(&call.name.text)?;
    let arguments = match udf.inner().as_any().downcast_ref::<Similarity>() {
        Some(similarity) => vector_arguments(binder, call, similarity),
        None => call.arguments.iter().map(|argument| binder.expression(argument)).collect(),
    };
    Some(arguments.and_then(|arguments| apply(udf, arguments)))
}

pub(super) fn cosine(left: Typed, right: Typed) -> Result<Typed> {
    let udf = find("visual_similarity").ok_or_else(|| Error::new("the plugin has no cosine"))?;
    apply(udf, vec![left, right])
}

fn apply(udf: &Arc<ScalarUDF>, arguments: Vec<Typed>) -> Result<Typed> {
    let arrow = udf.return_type(&arguments.iter().map(|argument| argument.arrow.clone()).collect_vec())?;
    let call = |arguments, _| df::Expr::ScalarFunction(ScalarFunction::new_udf(udf.clone(), arguments));
    let is_similarity = udf.inner().as_any().is::<Similarity>();
    let result = Typed::derived(arguments, Type::of_column(&arrow), arrow, call)?;
    Ok(Typed {
        is_similarity,
        is_costly: true,
        ..if result.origin == Origin::Query { result } else { result.stored() }
    })
}

fn vector_arguments(binder: &mut Binder, call: &Call, similarity: &Similarity) -> Result<Vec<Typed>> {
    let count = 2 + usize::from(similarity.takes_metric());
    check_count(call, count, count)?;
    let mut arguments = vec![];
    for expr in &call.arguments[..2] {
        let value = binder.expression(expr)?;
        arguments.push(as_vector(binder, value, expr.span)?);
    }
    match call.arguments.get(2) {
        None => {}
        Some(Expr { kind: Kind::Variable(metric) | Kind::Literal(Value::Text(metric)), span }) => {
            similarity
                .formula(Some(&metric.as_str().into()))
                .map_err(|error| Error::from(error).at(*span))?;
            arguments.push(Typed::literal(&Value::Text(metric.clone()))?);
        }
        Some(other) => {
            arguments.push(binder.expression(other)?.expect(Kinds::TEXT, "the metric", other.span)?)
        }
    }
    Ok(arguments)
}

pub(super) fn embedding_name(span: Span) -> Name {
    Name { text: "embedding".into(), span }
}

/// A list of numbers, in an Arrow type that the kernels read.
pub(super) fn as_vector(binder: &Binder, value: Typed, span: Span) -> Result<Typed> {
    let vector = match &value.ty {
        Type::Node(_) | Type::Edge(_) => {
            as_vector(binder, binder.property(value, &embedding_name(span))?, span)
        }
        Type::List(item)
            if Kinds::NUMBER.covers(item.kinds()) && !matches!(value.arrow, DataType::Dictionary(..)) =>
        {
            Ok(value)
        }
        ty if !Kinds::LIST.admits(ty.kinds()) || !Kinds::NUMBER.admits(ty.item().kinds()) => {
            refuse!(at span, "expected a vector or a node with an embedding, but got {}", ty.kinds())
        }
        _ => binder.strict("vector", vec![value], Type::list(Type::Float), span, |values| {
            let float =
                |item: &Value| if item.is_null() { Ok(Value::Null) } else { item.number().map(Value::Float) };
            values[0].list()?.iter().map(float).collect::<Result<_>>().map(Value::List)
        }),
    }?;
    if vector.origin == Origin::Query { finite(vector, span) } else { Ok(vector) }
}

/// A query vector with a NaN has no cosine, so its top-k would be any rows at all.
pub(super) fn finite(vector: Typed, span: Span) -> Result<Typed> {
    let arrow = vector.arrow.clone();
    Typed::derived(vec![vector], Type::list(Type::Float), arrow.clone(), |arguments, volatility| {
        Closure::call("finite", arguments, arrow, volatility, move |arguments, _| {
            let vectors = Vectors::new(&arguments[0].to_array(1)?)?;
            let is_finite = |vector: &[f32]| vector.iter().fold(true, |all, it| all & it.is_finite());
            if !(0..vectors.count()).filter_map(|row| vectors.get(row)).all(is_finite) {
                return Err(Error::new("the query vector holds a NaN or an infinite value").at(span).into());
            }
            Ok(arguments[0].clone())
        })
    })
}
