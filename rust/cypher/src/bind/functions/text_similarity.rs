//! `text_similarity(a, b)`: the cosine of two texts by the sentence model. A node stands for its text.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use datafusion::logical_expr::ScalarUDF;

use super::similarity::cosine;
use super::text_match::{as_stored_text, as_subject, text_of};
use super::visual_similarity::embedded_by;
use super::{Function, check_count};
use crate::bind::{Binder, Typed};
use crate::error::{Error, Result};
use crate::search::{Searcher, Texts};
use crate::syntax::{Call, Expr};
use crate::value::{Kinds, Type};

const NAME: &str = "text_similarity";

pub(super) const FUNCTIONS: &[Function] = &[Function::custom(NAME, bind)];

fn bind(binder: &mut Binder, call: &Call) -> Result<Typed> {
    check_count(call, 2, 2)?;
    let searcher = searcher(binder, NAME)?;
    let mut vector = |place: usize| vector_of(binder, &searcher, &call.arguments[place]);
    cosine(vector(0)?, vector(1)?)
}

pub(super) fn searcher(binder: &Binder, user: &str) -> Result<Arc<Searcher>> {
    binder.context.searcher.cloned().ok_or_else(|| {
        Error::new(format!(
            "{user} needs the models of a MediaGraph; on other tables, use text_match or visual_similarity"
        ))
    })
}

fn vector_of(binder: &mut Binder, searcher: &Searcher, argument: &Expr) -> Result<Typed> {
    let span = argument.span;
    let value = binder.expression(argument)?.expect(Kinds::ELEMENT.or(Kinds::TEXT), NAME, span)?;
    // `n.text` has the vector of `n`.
    if let Some((text, node)) = as_stored_text(&value)
        && text.columns.iter().all(|(table, column)| table.data.text_column() == Some(*column))
    {
        return sentence_vector(node, &searcher.texts(binder.context.catalog, text)?);
    }
    if !Kinds::ELEMENT.covers(value.ty.kinds()) {
        let text = binder.coerce(value, &Type::Text, span)?;
        return embedded_by(binder, searcher.search.query_model.clone(), text);
    }
    let node = as_subject(binder, value, NAME, span)?;
    let text = text_of(binder, &node, NAME, span)?;
    sentence_vector(node, &searcher.texts(binder.context.catalog, text)?)
}

/// A read of a stored column, so that the rules for similarity serve it.
pub(super) fn sentence_vector(node: Typed, texts: &Texts) -> Result<Typed> {
    let (read, texts) = (texts.vectors.clone(), texts.clone());
    let holder =
        Typed::computed("sentence_of", vec![node], (Type::Int, DataType::UInt64), move |nodes, rows| {
            Ok(Arc::new(texts.holders(nodes[0].to_array(rows)?.as_primitive())))
        })?;
    let (ty, arrow) = (Type::list(Type::Float), read.data_type().clone());
    Ok(Typed::derived(vec![holder], ty, arrow, |holder, _| ScalarUDF::from(read).call(holder))?.stored())
}
